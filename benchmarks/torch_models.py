"""Times models from the Hugging Face hub as torch runs them, and with our help.

The two take turns, and each is given its best time for one forward pass. An error is the distance
from torch's float32 output, as a share of that output's length.
"""

import argparse
from contextlib import nullcontext
from copy import deepcopy
from functools import partial

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tiers.torch
from tiers.bench.timing import Call, Effort, Entrant, take_turns

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
TEXT = "A matrix product keeps a small tile of sums in registers while the operands stream by. "


def compare(name: str, args: argparse.Namespace) -> None:
    """Print a row for each length of prompt."""
    text = AutoTokenizer.from_pretrained(name)(TEXT * 50, return_tensors="pt").input_ids
    prompts = [text[:, :length] for length in args.tokens]
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    exact = [model(tokens).logits for tokens in prompts]
    if args.dtype != "float32":
        model = AutoModelForCausalLM.from_pretrained(name, dtype=getattr(torch, args.dtype))
    ours, context = model, partial(tiers.accelerate, torch=True)
    if not args.accelerate:
        ours = tiers.torch.convert(deepcopy(model), args.weights, compute=args.compute)
        context = nullcontext

    print(f"\n{name}\n  tokens   torch ms  ours ms  ratio  torch's error  our error")
    for tokens, expected in zip(prompts, exact, strict=True):
        effort = Effort(args.rounds, block_seconds=0.1, least_rounds=args.rounds)
        entrants = [
            Entrant(Call(partial(model, tokens)), args.threads),
            Entrant(Call(partial(ours, tokens)), args.threads, context),
        ]
        errors = [(x.start(effort).logits - expected).norm() / expected.norm() for x in entrants]
        take_turns(entrants, effort)
        slow, fast = (x.seconds for x in entrants)
        print(
            f"  {tokens.numel():6}{1e3 * slow:11.2f}{1e3 * fast:9.2f}"
            f"{slow / fast:7.2f}{errors[0]:15.1e}{errors[1]:11.1e}",
            flush=True,
        )


def main() -> None:
    """Print a table for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="causal language models")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 32, 128])
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    parser.add_argument("--weights", help="as for convert, such as int8")
    parser.add_argument("--compute", help="as for convert: int8")
    parser.add_argument("--accelerate", action="store_true", help="in place of convert")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    capability = torch.backends.cpu.get_cpu_capability()
    print(f"{args.dtype}, weights={args.weights}, threads={args.threads}, torch on {capability}")
    with torch.inference_mode():
        for name in args.models:
            compare(name, args)


if __name__ == "__main__":
    main()
