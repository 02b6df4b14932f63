"""``gemm-tiers grade``: check, time and mark a class's hand-ins."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tiers.bench import hardware, ladder, tables
from tiers.bench.tables import count, plain
from tiers.cli import arguments, hand_ins
from tiers.cli.arguments import UsageError, as_usage_error
from tiers.grading import archives, assessment, folders, platforms, ranking
from tiers.grading.assessment import Assessment
from tiers.grading.grade import check_multiples, cores
from tiers.grading.ranking import Row, Scheme

SIDE = 512
#: On an idle machine, the ends of a hand-in's range of speeds are closer than this factor.
WIDE = 1.3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    add, usual = parser.add_argument, Scheme()
    about = "has a file or a subfolder for each student; or a zip from Canvas, Moodle or Gradescope"
    add("folder", metavar="FOLDER", help=about)
    add("--files", default="*", metavar="PATTERN", help="grade only names such as '*.c'")
    about = f"{arguments.SIZES_HELP} (default: {SIDE}, or the next that --multiple-of allows)"
    add("--sizes", action="append", metavar="SIZE,...", help=about)
    add("--dtype", metavar="DTYPE", help="(default: each hand-in's own, or float32)")
    add("--threads", metavar="N", help="the most that each may use (default: 1)")
    about = f"for a right product, and for speed (default: {usual.right},{usual.speed})"
    add("--points", type=_points, default=usual, metavar="RIGHT,SPEED", help=about)
    about = f"the share of BLAS that earns all points for speed (default: {100 * usual.goal:g})"
    add("--goal", type=_share, metavar="PERCENT", help=about)
    course = parser.add_mutually_exclusive_group().add_argument
    about = "demand the ideas of the track up to this stage; it sets the sizes and the goal too"
    course("--stage", type=int, metavar="N", help=about)
    course("--puzzle", metavar="NAME", help="demand that this GPU puzzle's budgets are kept")
    hand_ins.add_check_options(parser)
    hand_ins.add_options(parser, "one hand-in's check, and for each size")
    about = "where grades.csv and grades.json go (default: results)"
    add("--out", default="results", metavar="DIR", help=about)


def run(args: argparse.Namespace) -> int:
    """Check every hand-in, and then time the right ones. The status is 0 only if all passed."""
    judge = None
    if args.stage is not None or args.puzzle:
        from tiers.cli import homework  # The lessons' tools are slow to import.

        judge = homework.prepare(args)
    dtypes = args.dtype and [_one(arguments.dtypes([args.dtype]), "--dtype")]
    options = hand_ins.check_options(args, dtypes)
    side = -(-SIDE // args.multiple_of) * args.multiple_of
    with as_usage_error():
        cases = ladder.cases_of(arguments.sizes(args.sizes or [str(side)]), "float32")
        check_multiples(cases, args.multiple_of)
    asked = _one(arguments.thread_counts([args.threads or "1"]), "--threads")
    threads, scheme = min(asked, cores()), args.points._replace(goal=args.goal or args.points.goal)
    entries, ignored, platform = _find(source := Path(args.folder).expanduser(), args)
    loaded = {x: hand_ins.read(str(x.path), args, dtypes) for x in entries if not x.problem}
    out = arguments.output_folder(args.out, "grades.csv", f"{platform}.csv")

    print(tables.header(hardware.describe()))
    facts = [["ignored", name] for name in ignored]
    if threads < asked:
        facts.append(["threads", f"{threads} and not {asked}, as no more can run here at once"])
    print(tables.fields(facts), end="\n\n" if facts else "\n")
    chosen = {x: getattr(args, x) for x in ("function", "form", "cflags", "stage", "puzzle")}
    chosen |= {"sizes": [case.name for case in cases], "threads": threads}
    chosen |= {"points": scheme._asdict(), **hand_ins.limits(args)}
    about = {"folder": str(source), "ignored": ignored, "options": options | chosen}
    done: dict[folders.Entry, Assessment] = {}

    def marked() -> list[Row]:
        assessment.compare_with_blas(done.values())
        found = {entry: each.row for entry, each in done.items()}
        found |= {entry: _row(entry) for entry in entries if entry.problem}
        rows = [replace(row, **x._asdict()) for entry, row in found.items() for x in entry.students]
        return ranking.ranked(rows, cases, scheme)

    try:
        for entry, hand_in in loaded.items():
            done[entry] = each = Assessment(_row(entry), hand_in, cases, threads, **options)
            if judge:
                each.demand(judge)
            print(plain(f"{len(done)}/{len(loaded)} {each.row.status:<8} {entry.file}"), flush=True)
        for turn in range(1, assessment.PASSES + 1):
            print(f"timing, pass {turn} of {assessment.PASSES}", flush=True)
            for each in done.values():
                each.time()
    except KeyboardInterrupt:  # Keep what is graded, but not in place of an earlier whole run.
        print(f"\n{_wrote(ranking.save(out / 'grades-partial', marked(), about))}")
        raise

    written = ranking.save(out / "grades", rows := marked(), about)
    if platform:
        written.append(platforms.write_marks(platform, rows, source.stem, out))
    print(f"\n{' '.join(chosen['sizes'])} on {count(threads, 'thread')}")
    print(f"{ranking.table(rows)}\n")
    if unsure := sum(WIDE * (x.gflops_low or 0) < (x.gflops_high or 0) for x in rows):
        print(f"The machine seems busy: {count(unsure, 'speed')} varied by over {WIDE - 1:.0%}.")
    passed = sum(row.status == "passed" for row in rows)
    print(f"{passed} of {len(rows)} passed; {_wrote(written)}")
    return int(passed < len(rows))


def _row(entry: folders.Entry) -> Row:
    name, file, note = entry.students[0].name, entry.file, entry.note
    return Row(name=name, file=file, status="error", diagnosis=entry.problem, note=note)


def _wrote(paths: Sequence[Path]) -> str:
    return plain(f"wrote {', '.join(map(str, paths))}")


def _points(text: str) -> Scheme:
    if not (found := re.fullmatch(r"\s*(\d+)\s*,\s*(\d+)\s*", text)):
        raise argparse.ArgumentTypeError(f"it takes two whole numbers, as in 40,30, not {text!r}")
    return Scheme(int(found[1]), int(found[2]))


def _share(text: str) -> float:
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*(%?)\s*", text)
    # Without its sign, 0.5 could mean a half as well.
    if not found or not float(found[1]) or (float(found[1]) <= 1 and not found[2]):
        raise argparse.ArgumentTypeError(f"it takes a percentage, as in 50 or 0.5%, not {text!r}")
    return float(found[1]) / 100


def _one(values: Sequence[Any], option: str) -> Any:
    if len(values) > 1:
        raise UsageError(f"grade takes one value for {option}. Run it once for each, with --out.")
    return values[0]


def _find(source: Path, args: argparse.Namespace) -> folders.Found:
    if not (source.is_dir() or (source.is_file() and archives.ENDING.search(source.name))):
        why = "is a file of another kind: try `check`" if source.exists() else "is absent"
        raise UsageError(f"grade takes a folder, a zip or a tar archive, and {args.folder} {why}.")
    with as_usage_error(f"{args.folder}: "):
        found = folders.find(source, args.function, args.files, Path(args.out).expanduser())
    if not found.platform and all(entry.problem for entry in found.entries):
        kinds = "a file" if args.files == "*" else args.files
        name = args.function or "a product"
        causes = [*(f"{x.file}: {x.problem}" for x in found.entries), *found.ignored]
        example = "".join(f" For example, {plain(x)}." for x in causes[:1])
        raise UsageError(f"found no hand-in in {source}: {kinds} that defines {name}.{example}")
    return found
