"""Times two models from the Hugging Face hub as torch runs them, and after `tiers.torch.convert`.

The two copies take turns, and each is given its best time for one forward pass. An error is the
distance from torch's float32 output, as a share of that output's length.
"""

import argparse
from copy import deepcopy
from functools import partial

import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

import tiers.torch
from tiers.bench.timing import Effort, race

# Each model's class, and its inputs as (sentences, tokens in each).
MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": (AutoModel, [(1, 8), (1, 32), (8, 16)]),
    "HuggingFaceTB/SmolLM2-135M-Instruct": (AutoModelForCausalLM, [(1, 1), (1, 8), (1, 32)]),
}
TEXT = "A matrix product keeps a small tile of sums in registers while the operands stream by. "


def compare(name: str, args: argparse.Namespace) -> None:
    """Print a row for each input of one model."""
    kind, shapes = MODELS[name]
    text = AutoTokenizer.from_pretrained(name)(TEXT * 10, return_tensors="pt").input_ids[0]
    inputs = [text[: rows * length].view(rows, length) for rows, length in shapes]
    model = kind.from_pretrained(name, dtype=torch.float32).eval()
    exact = [model(tokens)[0] for tokens in inputs]
    if args.dtype != "float32":
        model = kind.from_pretrained(name, dtype=getattr(torch, args.dtype)).eval()
    models = [model, tiers.torch.convert(deepcopy(model), args.weights, compute=args.compute)]

    print(f"\n{name}\n  tokens   torch ms  ours ms  ratio  torch's error  our error")
    for tokens, expected in zip(inputs, exact, strict=True):
        errors = [(model(tokens)[0] - expected).norm() / expected.norm() for model in models]
        effort = Effort(args.rounds, block_seconds=0.1, least_rounds=args.rounds)
        theirs, ours = race([partial(model, tokens) for model in models], effort)
        print(
            f"  {' x '.join(map(str, tokens.shape)):7}{1e3 * theirs:10.2f}{1e3 * ours:9.2f}"
            f"{theirs / ours:7.2f}{errors[0]:15.1e}{errors[1]:11.1e}",
            flush=True,
        )


def main() -> None:
    """Print a table for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    parser.add_argument("--weights", help="as for convert, such as int4")
    parser.add_argument("--compute", help="as for convert: int8")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    capability = torch.backends.cpu.get_cpu_capability()
    print(f"{args.dtype}, weights={args.weights}, threads={args.threads}, torch on {capability}")
    with torch.inference_mode():
        for name in MODELS:
            compare(name, args)


if __name__ == "__main__":
    main()
