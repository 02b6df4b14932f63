"""``gemm-tiers check``: check tiers and hand-ins, each in a process of its own."""

import argparse
from dataclasses import asdict
from functools import partial
from typing import Any

import tiers
from tiers.bench.tables import plain
from tiers.cli import arguments, hand_ins
from tiers.cli.arguments import UsageError
from tiers.dispatch import registry
from tiers.dispatch.storage import write_json
from tiers.grading.hand_in import HandIn, Verdict, is_hand_in
from tiers.grading.isolation import HandInError, run_isolated
from tiers.grading.languages import LANGUAGES
from tiers.testing import check_gemm
from tiers.testing.cases import Options
from tiers.testing.subjects import Subject

FORMAT, VERSION = "gemm-tiers-check", 1
# A compiler can go on for pages. check.json has more of it.
MOST_LINES = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    add = parser.add_argument
    about = "a tier, FILE or FILE:FUNCTION, in Python, Cython, a notebook, C, C++ or CUDA"
    add("subjects", nargs="+", metavar="SUBJECT", help=about)
    about = f"{arguments.DTYPES_HELP} (default: a hand-in's own, or all that a tier takes)"
    add("--dtype", action="append", metavar="DTYPE,...", help=about)
    hand_ins.add_check_options(parser)
    add("--device", default="cpu", metavar="cpu|gpu", help="give NumPy or CuPy arrays")
    hand_ins.add_options(parser, "each subject")
    add("--out", default="results", metavar="DIR", help="where check.json goes (default: results)")


def run(args: argparse.Namespace) -> int:
    """Print a row for each subject as it ends. The status is 0 only if all passed."""
    options = hand_ins.check_options(args, args.dtype and arguments.dtypes(args.dtype))
    subjects = [_subject(word, args, options) for word in args.subjects]
    path = arguments.output_folder(args.out) / "check.json"

    rows = []
    for name, subject in {x if isinstance(x, str) else x.name: x for x in subjects}.items():
        show(name, verdict := _check(subject, options, args))
        # The keys "details" and "note" are left out where there are none.
        row = {key: x for key, x in asdict(verdict).items() if x or key not in ("details", "note")}
        rows.append({"subject": name, **row})
    options |= {"form": args.form, **hand_ins.limits(args)}
    about = {"release": tiers.__version__, "options": options}
    write_json(path, FORMAT, VERSION, about | {"results": rows})
    passed = sum(row["status"] == "passed" for row in rows)
    print(f"\n{passed} of {len(rows)} passed; wrote {plain(str(path))}")
    return int(passed < len(rows))


def _subject(word: str, args: argparse.Namespace, options: dict[str, Any]) -> HandIn | str:
    """Return a hand-in or a tier's name, if it is there and can be checked with `options`."""
    if is_hand_in(word):
        hand_in = hand_ins.read(word, args, options["dtypes"])
        if LANGUAGES[hand_in.suffix] == "c" and options["device"] != "cpu":
            raise UsageError(f"{word} runs on the CPU, so it cannot take --device {args.device}.")
        return hand_in
    if word.lower().partition(":")[0] not in ("auto", *registry.NAMES):
        hand_ins.refuse_other_file(word)
    with arguments.as_usage_error():
        Subject(word.lower(), Options(**options)).types()
    return word.lower()


def _check(subject: HandIn | str, options: dict[str, Any], args: argparse.Namespace) -> Verdict:
    if isinstance(subject, HandIn):
        return subject.check(**options)
    options = options | {"empty": options["empty"] is not False}  # A tier must take a size of 0.
    job = partial(check_gemm, subject, **options)
    try:
        return Verdict.of(run_isolated(job, **hand_ins.limits(args)))
    except HandInError as error:
        return Verdict(error.status, str(error))


def show(subject: str, verdict: Verdict) -> None:
    """Print a verdict: one line, and below it the smallest failure or what the compiler said."""
    print(plain(f"{verdict.status:<8} {subject}: {verdict.message}"), flush=True)
    for line in str(verdict).splitlines()[1 : MOST_LINES + 1]:
        print(f"{'':<8} {plain(line.expandtabs())}", flush=True)
