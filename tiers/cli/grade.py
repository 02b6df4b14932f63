"""``gemm-tiers grade``: check, time and rank a folder of hand-ins."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tiers.bench import hardware, ladder, tables
from tiers.bench.tables import count, plain
from tiers.cli import arguments, hand_ins
from tiers.cli.arguments import UsageError, as_usage_error
from tiers.grading import folders, ranking
from tiers.grading.grade import check_multiples
from tiers.grading.ranking import Row

SIDE = 512


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="has a file or a subfolder for each student")
    add("--files", default="*", metavar="PATTERN", help="grade only names such as '*.c'")
    about = f"{arguments.SIZES_HELP} (default: {SIDE}, or the next that --multiple-of allows)"
    add("--sizes", action="append", metavar="SIZE,...", help=about)
    add("--dtype", default="float32", metavar="DTYPE", help="(default: float32)")
    add("--threads", default="1", metavar="N", help="the most that each may use (default: 1)")
    hand_ins.add_check_options(parser)
    hand_ins.add_options(parser, "one hand-in's check, and for each size", function="gemm")
    about = "where grades.csv and grades.json go (default: results)"
    add("--out", default="results", metavar="DIR", help=about)


def run(args: argparse.Namespace) -> int:
    """Grade one hand-in after another. The status is 0 only if all passed."""
    dtype = _one(arguments.dtypes([args.dtype]), "--dtype")
    options = hand_ins.check_options(args, [dtype])
    side = -(-SIDE // args.multiple_of) * args.multiple_of
    with as_usage_error():
        cases = ladder.cases_of(arguments.sizes(args.sizes or [str(side)]), dtype)
        check_multiples(cases, args.multiple_of)
    threads = _one(arguments.thread_counts([args.threads]), "--threads")
    entries, others = _find(folder := Path(args.folder).expanduser(), args)
    loaded = {x.path: hand_ins.read(str(x.path), args, [dtype]) for x in entries if not x.problem}
    out = arguments.output_folder(args.out, "grades.csv")

    print(tables.header(hardware.describe()))
    print(tables.fields(["ignored", path.name] for path in others), end="\n\n" if others else "\n")
    chosen = {"function": args.function, "cflags": args.cflags, "threads": threads}
    chosen |= {"sizes": [case.name for case in cases], **hand_ins.limits(args)}
    ignored = [path.name for path in others]
    about = {"folder": str(folder), "ignored": ignored, "options": options | chosen}
    rows: list[Row] = []
    try:
        for name, path, problem in entries:
            file = path.relative_to(folder).as_posix()
            if problem:
                rows.append(Row(name=name, file=file, status="error", diagnosis=problem))
            else:
                rows.append(ranking.assess(name, file, loaded[path], cases, threads, **options))
            print(plain(f"{len(rows)}/{len(entries)} {rows[-1].status:<8} {file}"), flush=True)
    except KeyboardInterrupt:  # Keep what is graded, but not in place of an earlier whole run.
        print(f"\nwrote {ranking.save(out / 'grades-partial', ranking.ranked(rows, cases), about)}")
        raise

    rows = ranking.ranked(rows, cases)
    written = ranking.save(out / "grades", rows, about)
    passed = sum(row.status == "passed" for row in rows)
    print(f"\n{dtype} on {count(threads, 'thread')}\n{ranking.table(rows)}")
    print(f"\n{passed} of {len(rows)} passed; wrote {written}")
    return int(passed < len(rows))


def _one(values: Sequence[Any], option: str) -> Any:
    if len(values) > 1:
        raise UsageError(f"grade takes one value for {option}. Run it once for each, with --out.")
    return values[0]


def _find(folder: Path, args: argparse.Namespace) -> tuple[list[folders.Entry], list[Path]]:
    if not folder.is_dir():
        why = "is a file: unpack an archive, or use `check`" if folder.exists() else "is absent"
        raise UsageError(f"grade takes a folder, and {args.folder} {why}.")
    skip = Path(args.out).expanduser()
    with as_usage_error():
        entries, others = folders.find(folder, args.function, args.files, skip)
    if all(entry.problem for entry in entries):
        kinds = "a .py, .ipynb, .pyx, .c or .cu file" if args.files == "*" else args.files
        raise UsageError(f"found no hand-in in {folder}: {kinds} that defines {args.function}.")
    return entries, others
