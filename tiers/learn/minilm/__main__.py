"""Times the model with each kind of layer, beside the same code on plain NumPy."""

import argparse
from functools import partial

from tiers.bench.tables import columns, count, duration
from tiers.bench.timing import Effort, at_most, race
from tiers.learn.minilm import Fused, Int8, Int8Weights, MiniLM, Plain, Prepacked, Unfused, load
from tiers.learn.minilm.sentences import SENTENCES

EFFORT = Effort(block_seconds=0.05, longest_block_seconds=0.3, least_rounds=3)


def main() -> None:
    """Print a table for each thread count."""
    parser = argparse.ArgumentParser("python -m tiers.learn.minilm", description=__doc__)
    parser.add_argument("--folder", help="where the model's files are (default: download them)")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], metavar="N")
    arguments = parser.parse_args()
    if min(arguments.threads) < 1:
        parser.error("--threads must be at least 1")
    try:
        checkpoint = load(arguments.folder)
    except OSError as error:
        parser.exit(1, f"{parser.prog}: {error}\n")

    layers = (Plain, Unfused, Fused, Prepacked, Int8Weights, Int8)
    models = [MiniLM(checkpoint, layer) for layer in layers]
    inputs, exact = (SENTENCES[:1], SENTENCES), models[0].embed(SENTENCES)
    cosines = [(model.embed(SENTENCES) * exact).sum(axis=1).min() for model in models]
    sizes = ["{} x {} tokens".format(*checkpoint.tokenize(batch)[0].shape) for batch in inputs]

    for threads in arguments.threads:
        with at_most(threads):
            times = [race([partial(m.embed, x) for m in models], EFFORT, threads) for x in inputs]
        rows = [[count(threads, "thread"), *sizes, "least cosine"]]
        for i, layer in enumerate(layers):
            cells = [f"{duration(each[i])} {each[0] / each[i]:5.2f}x" for each in times]
            rows.append([layer.__name__, *cells, f"{cosines[i]:.4f}"])
        print(columns(rows), flush=True)


if __name__ == "__main__":
    main()
