"""``gemm-tiers bench``: the ladder, hand-ins, or the suite."""

import argparse
import os
import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tiers.bench import figures, hardware, ladder, peers, results, subjects, suite, summary, tables
from tiers.bench.cases import Case
from tiers.bench.records import Record
from tiers.bench.trials import measure
from tiers.cli import arguments, hand_ins, npy
from tiers.cli.arguments import UsageError, as_usage_error, chosen, progress, seconds
from tiers.cli.plot import write_plots
from tiers.core.parallel.threads import default_threads
from tiers.dispatch import registry
from tiers.grading.hand_in import is_hand_in, split
from tiers.grading.timing import Timer, form_of

SIZES = "64,128,256,512,1024,2048"


class Words(argparse.Action):
    """A list that may have spaces in it. The files that follow it are not part of it."""

    def __call__(self, parser: Any, args: Any, words: Any, option: str | None = None) -> None:
        files = [x for x in words if x.lower().endswith(".npy") or is_hand_in(x)]
        if self.dest == "tiers":  # Hand-ins keep their place among the tiers.
            files = [x for x in files if not is_hand_in(x)]
        args.strays = [*args.strays, *files]
        earlier = getattr(args, self.dest) or []
        setattr(args, self.dest, [*earlier, *(x for x in words if x not in files)])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""

    def add_list(option: str, metavar: str, about: str, nargs: str = "+") -> None:
        parser.add_argument(option, nargs=nargs, action=Words, metavar=metavar, help=about)

    add = parser.add_argument
    parser.set_defaults(strays=[])
    about = "A.npy and B.npy to multiply, and subjects: tiers, FILE or FILE:FUNCTION"
    add("inputs", nargs="*", metavar="INPUT", help=about)
    about = f"tiers, TIER:all for every variant, auto, and the peers {', '.join(suite.PEERS)}"
    add_list("--tiers", "NAME", f"{about} (default: every step but cudasim, and numpy)")
    add_list("--sizes", "SIZE", f"{arguments.SIZES_HELP} (default: {SIZES})")
    add_list(
        "--dtype", "DTYPE", f"{arguments.DTYPES_HELP} (default: that of the files, or float32)"
    )
    add_list("--threads", "N", "thread counts (default: 1 and all; with hand-ins, 1)")
    add("--out", metavar="DIR", default="results", help="(default: results)")
    about = f"skip a subject whose one call would take longer (default: {ladder.MAX_SECONDS:g})"
    add("--max-seconds", type=seconds, metavar="SECONDS", help=about)
    hand_ins.add_options(parser, "one hand-in on one size")
    about = "give every speed-up over this subject (default: over the row before)"
    add("--baseline", metavar="NAME", help=about)
    about = "more rounds resist more noise (default: 3; with --suite, 5)"
    add("--rounds", type=arguments.count, metavar="N", help=about)
    about = (
        f"time real work beside the peers. Groups (default: all): {', '.join(suite.GROUPS)}; core "
        f"is the first {len(suite.CORE)}. With it, --sizes replaces each group's sizes, --dtype "
        "selects cases and --tiers adds subjects"
    )
    add_list("--suite", "GROUP", about, nargs="*")
    add_list("--peers", "NAME", "for --suite (default: those that are installed)")


def run(args: argparse.Namespace) -> int:
    """Check every argument, then measure. The status is 1 if a result was wrong or missing."""
    threads = arguments.thread_counts(args.threads or ["1", str(default_threads())])
    dtypes = [] if args.dtype is None else arguments.dtypes(args.dtype)
    return (_ladder if args.suite is None else _suite)(args, threads, dtypes)


def _ladder(args: argparse.Namespace, threads: list[int], dtypes: list[str]) -> int:
    if args.peers is not None:
        raise UsageError("--peers goes with --suite. Here, name peers in --tiers.")
    inputs = [*args.inputs, *args.strays]
    files = [word for word in inputs if not _is_subject(word)]
    typed = [*(x for x in inputs if x not in files), *(args.tiers or [])]
    names = _subject_names(typed, args.baseline)
    own = {x: hand_ins.read(x, args, dtypes) for x in names if is_hand_in(x)}
    cases = _cases(files, args.sizes, dtypes)
    timers = [Timer(hand_in) for hand_in in own.values()]
    baseline = next(iter(_expanded([args.baseline or ""])), None)
    if baseline in own:  # --function may have lengthened its name.
        baseline = own[baseline].name
    with as_usage_error():
        contenders = [subjects.subject(name) for name in names if not is_hand_in(name)]
    if timers and args.threads is None:
        threads = [1]
    effort = ladder.effort_within(args.max_seconds or ladder.MAX_SECONDS)
    effort = effort._replace(rounds=args.rounds or effort.rounds)
    folder = arguments.output_folder(args.out)

    print(tables.header(hardware.describe()))
    dtype_is_open, own_dtypes = not (dtypes or files), []
    for hand_in in own.values():
        form, dtype = form_of(hand_in, cases[0], not dtype_is_open)
        own_dtypes.append(dtype)
        print(tables.fields([["form", f"{hand_in.name}: {form or 'unknown'}"]]))
    if dtype_is_open:
        cases = _cases([], args.sizes, sorted(set(own_dtypes)))
    records = []
    for case in progress(cases):
        rows = measure(case, contenders, threads, effort)
        for timer, dtype in zip(timers, own_dtypes, strict=True):
            if dtype == case.dtype or not dtype_is_open:
                rows += timer.measure(case, threads, effort)
        _show(tables.case_tables(rows, hardware.describe(), baseline))
        records += rows
    _save(records, folder / "ladder.json", ["overview"])
    return _status(records)


def _suite(args: argparse.Namespace, threads: list[int], dtypes: list[str]) -> int:
    """Time the groups that were asked for, as the other options change them."""
    if args.baseline:
        raise UsageError("--suite compares with the fastest peer. `plot --baseline` fixes one.")
    if extra := [*args.inputs, *args.strays]:
        raise UsageError(f"--suite has its own cases and subjects, so it cannot take {extra[0]}.")
    asked = chosen(args.suite, "group", ["core", *suite.GROUPS]) or list(suite.GROUPS)
    absent = {peer: why for peer in suite.PEERS if (why := peers.missing(peer))}
    wanted = {"numpy", *(chosen(args.peers, "peer", suite.PEERS) or suite.PEERS)} - set(absent)
    dropped = set(suite.PEERS) - wanted
    with as_usage_error():
        added = [subjects.subject(x).name for x in _expanded(args.tiers or [])]

    groups = {}
    for name in chain(*(suite.CORE if x == "core" else [x] for x in asked)):
        group = suite.GROUPS[name]
        if args.sizes is not None:
            group = group.resized(arguments.sizes(args.sizes))
        effort = group.effort._replace(skip_seconds=args.max_seconds or group.effort.skip_seconds)
        group = group._replace(
            cases=[case for case in group.cases if case.dtype in dtypes or not dtypes],
            rivals=[[x for x in rivals if x not in dropped] for rivals in group.rivals],
            effort=effort._replace(rounds=args.rounds or effort.rounds),
        )
        for case in group.cases:
            case.check_fits()
        if group.cases:
            groups[name] = group
    if not groups:
        raise UsageError(f"no case of {', '.join(asked)} is in {' or '.join(dtypes)}.")
    path = arguments.output_folder(args.out) / "suite.json"
    print(tables.header(hardware.describe(), *(["missing", f"{x}: {absent[x]}"] for x in absent)))
    return time_groups(groups, threads, path, added)


def time_groups(
    groups: dict[str, suite.Group], threads: list[int], path: Path, more: Sequence[str] = ()
) -> int:
    """Time the groups of a suite, print their tables, save them, and return the exit status."""
    key = "GFLOP/s for each subject, then ratios: above 1 we are faster (lowest-highest round)"
    print(tables.fields([["columns", key]]))
    records: list[Record] = []
    for name, case in progress([(x, case) for x, group in groups.items() for case in group.cases]):
        records += groups[name].run(name, case, threads, more)
        if case is groups[name].cases[-1]:
            own = [record for record in records if record.group == name]
            _show(summary.group_table(name, groups[name], own, hardware.describe()))
    if overall := summary.overall(groups, records):
        _show(overall)
    _save(records, path, [kind for kind in figures.KINDS if kind != "overview"])
    return _status(records)


def _is_subject(word: str) -> bool:
    tier = word.lower().partition(":")[0].partition(",")[0]
    return is_hand_in(word) or tier in ("auto", *registry.NAMES, *peers.BINDERS)


def _subject_names(words: Sequence[str], baseline: str | None) -> list[str]:
    """Return the subjects, and those that they are compared with."""
    if not (names := _expanded(words)):
        names = subjects.ladder()
    if baseline:
        names += _expanded([baseline])
    if all(map(is_hand_in, names)):
        names.insert(0, "numpy")
    on_gpu = any(split(name)[0].lower().endswith(".cu") for name in names)
    on_gpu = on_gpu and not registry.load("cublas").missing(None)
    if on_gpu or any(name.partition(":")[0] in subjects.GPU_NAMES for name in names):
        names.append("bare-cublas")
    return list(dict.fromkeys(names))


def _expanded(words: Sequence[str]) -> list[str]:
    """Split lists of names, and spell out TIER:all. A hand-in's path is kept as typed."""
    names = []
    for word in words:
        one_file = os.path.isfile(split(word)[0])  # Its name may have a comma in it.
        for part in [word] if one_file else map(str.strip, word.split(",")):
            for name in [part] if is_hand_in(part) else part.lower().split():
                tier, _, variant = name.partition(":")
                names += (variant == "all" and subjects.variants(tier)) or [name]
    return names


def _cases(files: Sequence[str], sizes: Sequence[str] | None, dtypes: Sequence[str]) -> list[Case]:
    if not files:
        shapes = arguments.sizes([SIZES] if sizes is None else sizes)
        return [x for dtype in dtypes or ["float32"] for x in ladder.cases_of(shapes, dtype)]
    for file in files:
        if not file.lower().endswith(".npy") and len(files) != 2:
            hand_ins.refuse_other_file(file)
    if len(files) != 2:
        raise UsageError(
            f"bench multiplies two files, A.npy and B.npy, but was given {len(files)}: "
            f"{', '.join(files)}. A subject is a tier's name, FILE.c or FILE.py:FUNCTION."
        )
    if sizes is not None:
        raise UsageError("the files decide the size, so --sizes cannot go with them.")
    a, b = files
    return [npy.file_case(a, b, dtype) for dtype in dtypes] or [npy.file_case(a, b)]


def _show(text: str) -> None:
    tqdm.write(f"\n{text}")
    sys.stdout.flush()


def _save(records: Sequence[Record], path: Path, kinds: list[str]) -> None:
    machine = hardware.describe(
        {r.threads for r in records if r.ok}, gpu=any(r.ok and r.device == "gpu" for r in records)
    )
    results.save(path, records, machine)
    print(f"\n{tables.fields([tables.peaks(machine)])}\nwrote {path}")
    write_plots(records, machine, path, kinds)


def _status(records: Sequence[Record]) -> int:
    # A named tier may decline, as cublas does bfloat16 on an old GPU. `auto` has to do every case.
    due = [x for x in records if x.subject == "auto" or x.status != "unsupported"]
    broken = any(x.status not in ("ok", "skipped") for x in due if x.role != "peer")
    return int(broken or not any(record.ok for record in records))
