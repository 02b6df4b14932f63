"""The options that `check`, `bench` and `grade` share for hand-ins, and the mistakes in them."""

import argparse
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tiers import toolchain
from tiers.cli import arguments
from tiers.cli.arguments import UsageError, as_usage_error
from tiers.dispatch import registry
from tiers.grading.hand_in import RAW_SUFFIXES, HandIn, split
from tiers.grading.isolation import MEMORY_LIMIT, TIME_LIMIT
from tiers.testing import compiler
from tiers.testing.checker import read_options

NO_SANDBOX = "This is no sandbox: a hand-in runs with all of your rights."
# Beyond this the checker's own reference would use up a hand-in's time.
LARGEST_MULTIPLE = 1024


def add_options(parser: argparse.ArgumentParser, limited: str, function: str | None = None) -> None:
    """Declare how hand-ins are loaded, and the limits for what `limited` says."""
    add = parser.add_argument
    usual = f" (default: {function})" if function else ""
    about = f"the function in each file that names none{usual}"
    add("--function", default=function, metavar="NAME", help=about)
    about = f"for {limited} (default: {TIME_LIMIT:g})"
    add("--time-limit", type=arguments.seconds, default=TIME_LIMIT, metavar="SECONDS", help=about)
    about = f"likewise, such as 2GB or 500MB (default: {MEMORY_LIMIT / 1e9:g}GB)"
    add("--memory-limit", type=arguments.memory, default=MEMORY_LIMIT, metavar="SIZE", help=about)
    about = 'more flags for the compiler, as in --cflags="-O2 -DTILE=32"; CUDA gets only macros'
    add("--cflags", type=toolchain.split, default=[], metavar="FLAGS", help=about)
    parser.epilog = NO_SANDBOX


def add_check_options(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `check_gemm` that say which cases a hand-in must take."""
    add = parser.add_argument
    add("--contiguous", action="store_true", help="give only C-contiguous operands")
    about = f"give only multiples of N as sizes; at most {LARGEST_MULTIPLE}"
    add("--multiple-of", type=int, default=1, metavar="N", help=about)
    add("--no-empty", dest="empty", action="store_false", help="give no size of 0")
    add("--seed", type=int, default=0, metavar="N", help="it chooses the cases (default: 0)")


def check_options(args: argparse.Namespace, dtypes: Sequence[str] | None) -> dict[str, Any]:
    """Return the arguments for `check_gemm`, or refuse them."""
    if args.multiple_of > LARGEST_MULTIPLE:
        raise UsageError(
            f"--multiple-of can be at most {LARGEST_MULTIPLE}, not {args.multiple_of}: no case "
            "would be small enough to check in time."
        )
    device = getattr(args, "device", "cpu").lower()
    with as_usage_error():
        read_options(dtypes, args.multiple_of, device, args.seed)
    chosen = {name: getattr(args, name) for name in ("contiguous", "multiple_of", "empty", "seed")}
    return {"dtypes": dtypes, "device": device, **chosen}


def limits(args: argparse.Namespace) -> dict[str, Any]:
    """Return the limits for one process."""
    return {"time_limit": args.time_limit, "memory_limit": args.memory_limit}


def read(subject: str, args: argparse.Namespace, dtypes: Sequence[str]) -> HandIn:
    """Return a hand-in, or refuse now whatever would fail it through no fault of its own."""
    file, function = split(subject)
    if function is None and args.function:
        subject = f"{file}:{args.function}"
    elif function is None and not file.lower().endswith(RAW_SUFFIXES):
        raise UsageError(f"name the function too, as in {file}:gemm, or add --function gemm.")
    with as_usage_error():
        hand_in = HandIn(subject, flags=args.cflags, **limits(args))
    if hand_in.raw and dtypes and "float32" not in dtypes:
        raise UsageError(f"{subject} takes float32, as all C and CUDA does, not {dtypes[0]}.")
    if hand_in.suffix == ".pyx" and find_spec("Cython") is None:
        raise UsageError(f"{subject} needs Cython: pip install Cython.")
    if hand_in.suffix in (".c", ".pyx") and (why := toolchain.missing("C")):
        raise UsageError(f"{subject} must be compiled, but {why}.")
    if hand_in.suffix in (".c", ".pyx") and (why := compiler.refusal(args.cflags)):
        said = " ".join(why.split())
        raise UsageError(f"the C compiler builds nothing. See $CC, $CFLAGS and --cflags: {said}")
    if hand_in.suffix == ".cu" and all(registry.load(x).missing(None) for x in ("cuda", "cudasim")):
        why = registry.load("cudasim").missing(None)
        raise UsageError(f"{subject} needs a GPU or the simulator, but {why}.")
    return hand_in


def refuse_other_file(word: str) -> None:
    """Say what is wrong with a path that is no hand-in."""
    if Path(word).is_dir():
        raise UsageError(f"{word} is a folder. `gemm-tiers grade {word}` grades all that is in it.")
    if Path(word).is_file() or Path(split(word)[0]).is_file():
        raise UsageError(f"{word} is no .py, .ipynb, .pyx, .c or .cu file.")
