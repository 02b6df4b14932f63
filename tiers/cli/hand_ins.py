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
from tiers.grading.forms import Fixed
from tiers.grading.hand_in import HandIn, split
from tiers.grading.isolation import MEMORY_LIMIT, TIME_LIMIT
from tiers.grading.languages import LANGUAGES, is_like_c
from tiers.testing import compiler
from tiers.testing.cases import Options

NO_SANDBOX = "This is no sandbox: a hand-in runs with all of your rights."
# Beyond this the checker's own reference would use up a hand-in's time.
LARGEST_MULTIPLE = 1024


def add_options(parser: argparse.ArgumentParser, limited: str, limit: float = TIME_LIMIT) -> None:
    """Declare how hand-ins are loaded, and the limits for what `limited` says."""
    add = parser.add_argument
    about = "the function in each file that names none (default: gemm, or the only product in C)"
    add("--function", metavar="NAME", help=about)
    about = (
        "what is not to be inferred: row-major or column-major, assigns or adds, arrays or lists, "
        "and the arguments in their order, as in n,a,b,c,column-major,adds"
    )
    add("--form", default="", metavar="WORD,...", help=about)
    about = f"for {limited} (default: {limit:g})"
    add("--time-limit", type=arguments.seconds, default=limit, metavar="SECONDS", help=about)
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
    about = "fail a hand-in that cannot take a size of 0, or give none (default: only note it)"
    add("--empty", action=argparse.BooleanOptionalAction, help=about)
    about = "allow the error of Strassen's method"
    add("--compute", type=str.lower, choices=["strassen"], help=about)
    add("--seed", type=int, default=0, metavar="N", help="it chooses the cases (default: 0)")


def check_options(args: argparse.Namespace, dtypes: Sequence[str] | None) -> dict[str, Any]:
    """Return the arguments for `check_gemm`, or refuse them."""
    if args.multiple_of > LARGEST_MULTIPLE:
        raise UsageError(
            f"--multiple-of can be at most {LARGEST_MULTIPLE}, not {args.multiple_of}: no case "
            "would be small enough to check in time."
        )
    device = getattr(args, "device", "cpu").lower()
    chosen = args.contiguous, args.multiple_of, args.empty, args.compute, device, args.seed
    with as_usage_error():
        Fixed.of(args.form)
        return vars(Options(dtypes, *chosen))


def limits(args: argparse.Namespace) -> dict[str, Any]:
    """Return the limits for one process."""
    return {"time_limit": args.time_limit, "memory_limit": args.memory_limit}


def read(subject: str, args: argparse.Namespace, dtypes: Sequence[str] | None) -> HandIn:
    """Return a hand-in, or refuse now whatever would fail it through no fault of its own."""
    file, function = split(subject)
    if function is None and args.function:
        subject = f"{file}:{args.function}"
    with as_usage_error():
        hand_in = HandIn(subject, form=args.form, flags=args.cflags, **limits(args))
    if is_like_c(hand_in.suffix) and dtypes and not {"float32", "float64"} & set(dtypes):
        raise UsageError(f"{subject} takes float32 or float64, as all C does, not {dtypes[0]}.")
    if hand_in.suffix == ".pyx" and find_spec("Cython") is None:
        raise UsageError(f"{subject} needs Cython: pip install Cython.")
    is_c = hand_in.suffix in (".c", ".pyx")
    if (is_c or LANGUAGES[hand_in.suffix] == "c") and (
        why := toolchain.missing("C" if is_c else "C++")
    ):
        raise UsageError(f"{subject} must be compiled, but {why}.")
    if is_c and (why := compiler.refusal(args.cflags)):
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
        raise UsageError(f"{word} is no hand-in: it must end in {', '.join(LANGUAGES)}.")
