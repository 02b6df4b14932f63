"""``gemm-tiers why``: say what holds a right kernel back."""

import argparse
import os

from tiers.bench.tables import plain
from tiers.cli import arguments, hand_ins
from tiers.cli.arguments import UsageError
from tiers.grading.hand_in import is_hand_in
from tiers.grading.isolation import HandInError
from tiers.why import explain

# It is beyond L2, most tiles divide it, and it is no power of two, whose rows share a few sets.
SIZE = "960"
# The kernels that most need explaining take ten seconds a call, and are called several times.
TIME_LIMIT = 300
COMPILED = (".c", ".cpp", ".cc", ".cxx", ".pyx")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("file", metavar="FILE", help="FILE or FILE:FUNCTION, in C, C++ or Cython")
    about = f"{arguments.SIZES_HELP} (default: {SIZE})"
    parser.add_argument("--size", "--sizes", default=SIZE, metavar="SIZE", help=about)
    hand_ins.add_options(parser, "each run", TIME_LIMIT)


def run(args: argparse.Namespace) -> int:
    """Print the report. The status is 1 if the kernel is wrong or cannot be traced."""
    hand_in = hand_ins.read(args.file, args, []) if is_hand_in(args.file) else None
    if not hand_in or hand_in.suffix not in COMPILED:
        raise UsageError(f"why reads machine code, so it takes a {', '.join(COMPILED)} file.")
    # The model has the small pages that malloc gives, so the timing must have them too.
    os.environ["NUMPY_MADVISE_HUGEPAGE"] = "0"
    for shape in arguments.sizes([args.size]):
        print(plain(f"{hand_in.name}, on one thread, at {'x'.join(map(str, shape))}"), flush=True)
        try:
            print(explain(hand_in, shape))
        except HandInError as error:
            print(plain(f"It cannot be explained: {error}"))
            return 1
    return 0
