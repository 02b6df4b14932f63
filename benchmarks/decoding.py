"""Tokens a second of SmolLM2-135M in each format, beside onnxruntime and llama.cpp in 4 bits.

Each entrant reads the same number of tokens, one at a time from an empty cache, and computes every
token's logits. They take turns, and each is given its best round. For our formats, "rest" is the
time of a token that is spent outside the products with weights, and "products" is what remains.
A prompt is read in one pass, with the logits of only its last token.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from decoding_peers import OnnxDecoder, llama_cpp_seconds, onnx_graph, write_gguf
from perplexity import made_by_gguf

from tiers.bench.hardware import bandwidth
from tiers.bench.timing import Call, Effort, Entrant, at_most, take_turns
from tiers.learn import smollm
from tiers.learn.smollm import FORMATS, Cache, SmolLM, read_singly, seconds_between_products

# onnxruntime's accuracy levels: 1 sums in float32, and 4 rounds the activations to int8.
# Each has the format of ours that does the same, and the error that its logits may have.
LEVELS = {1: ("int4", 1e-4), 4: ("int4, compute=int8", 0.1)}


class Reported(Call):
    """A function that times itself, and returns the seconds."""

    def first(self) -> tuple[None, float]:
        return None, self.function()

    def time(self, count: int) -> float:
        return sum(self.function() for _ in range(count))


def read_prompt(model: SmolLM, tokens: list[int]) -> None:
    model.output(model.read(tokens, Cache(model.sizes, len(tokens)))[-1])


def main() -> None:
    """Print a table for each thread count."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where the model's files are (default: download them)")
    parser.add_argument(
        "--llama-bench",
        metavar="PROGRAM",
        help="llama.cpp's llama-bench. Build it for this CPU: a packaged one may lack AVX",
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--prompt", type=int, default=256, help="its length, in tokens")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=[*FORMATS])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    checkpoint, count = smollm.load(args.folder), args.tokens
    text = checkpoint.encode(smollm.sample_text())
    tokens, prompt = text[:count], text[: args.prompt]
    models = {name: SmolLM(checkpoint, FORMATS[name]) for name in args.formats}

    # The graph is right if it gives the logits that our decoder gets from the same rounded weights.
    same = SmolLM(checkpoint, made_by_gguf("Q4_0"))
    vectors, expected = same.look_up(tokens), read_singly(same, tokens[:8])
    graph = onnx_graph(checkpoint, count)

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.gguf")
        write_gguf(checkpoint, file)
        for threads in args.threads:
            calls = {}
            for name, model in models.items():
                calls[name] = Call(partial(read_singly, model, tokens))
                calls[f"{name}: rest"] = Reported(partial(seconds_between_products, model, tokens))
                calls[f"{name}: prompt"] = Call(partial(read_prompt, model, prompt))
            for level, (ours, error) in LEVELS.items():
                if ours not in models:
                    continue
                peer = OnnxDecoder(graph, checkpoint, count, level, threads)
                distance = np.linalg.norm(peer.decode(vectors[:8]) - expected)
                if not distance < error * np.linalg.norm(expected):
                    raise AssertionError(f"onnxruntime's logits differ from ours at level {level}")
                calls[f"onnxruntime, level {level}"] = Call(partial(peer.decode, vectors))
            if args.llama_bench:
                bench = partial(llama_cpp_seconds, args.llama_bench, file, threads)
                calls["llama.cpp"] = Reported(partial(bench, 0, count))
                calls["llama.cpp: prompt"] = Reported(partial(bench, len(prompt), 0))
            entrants = {name: Entrant(call, threads) for name, call in calls.items()}
            with at_most(threads):  # The first call is one of the rounds.
                take_turns([*entrants.values()], Effort(args.rounds - 1, least_rounds=args.rounds))
            print(f"\n{threads} thread(s), which read {bandwidth(threads):.1f} GB/s from memory")
            lengths = {name: len(prompt) if "prompt" in name else count for name in entrants}
            report({name: x.seconds / lengths[name] for name, x in entrants.items()}, models)


def report(seconds: dict[str, float], models: dict[str, SmolLM]) -> None:
    """Print the table, and our ratio to each peer, from the seconds for a token."""
    print(f"{'':22}tokens/s      MB   products ms   GB/s   rest ms   prompt tokens/s")
    for name, model in models.items():
        size = sum(linear.weight.nbytes for linear in model.linears)
        whole, products = seconds[name], seconds[name] - seconds[f"{name}: rest"]
        print(
            f"{name:22}{1 / whole:8.1f}{size / 1e6:8.0f}{1e3 * products:14.2f}"
            f"{size / products / 1e9:7.1f}{1e3 * (whole - products):10.2f}"
            f"{1 / seconds[f'{name}: prompt']:18.0f}"
        )
    rivals = {f"onnxruntime, level {level}": ours for level, (ours, _) in LEVELS.items()}
    rivals |= {f"llama.cpp{work}": f"int4, compute=int8{work}" for work in ("", ": prompt")}
    for peer, ours in rivals.items():
        if peer in seconds and ours in seconds:
            ratio = seconds[peer] / seconds[ours]
            print(f'{peer:22}{1 / seconds[peer]:8.1f}   "{ours}" is {ratio:.2f} of it', flush=True)


if __name__ == "__main__":
    main()
