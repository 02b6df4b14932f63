"""What the track's check says of the reference solutions, and of mistakes planted in them."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from checker.hand_ins import compiler_without_openmp

from tiers.bench import Grade, Record
from tiers.cli import main
from tiers.grading.timing import Timer, Timing
from tiers.learn.track import STAGES, Track, ideas, mistakes, sanitizer, speed, stages
from tiers.learn.track.attempt import Attempt
from tiers.learn.track.outcome import judge
from tiers.learn.track.tracing import trace
from tiers.testing import HandIn, Verdict, compiler

SOLUTIONS = sorted((Path(__file__).parents[2] / "notebooks/solutions/track").glob("*.c"))
PACK_A = "pack_a(height, depth, a + ic * k + pc, k, panel);"
needs_sanitizer = pytest.mark.skipif(not sanitizer.has_sanitizer(), reason=sanitizer.NO_SANITIZER)
needs_openmp = pytest.mark.skipif(
    bool(compiler.refusal([compiler.OPENMP])), reason="the compiler has no OpenMP"
)


@pytest.fixture(autouse=True)
def same_machine(monkeypatch):
    """The evidence and the threads must not follow this CPU's caches and cores."""
    monkeypatch.setattr(ideas, "cache_sizes", lambda: (32 << 10, 1 << 20, 32 << 20))
    monkeypatch.setattr("tiers.learn.track.attempt.default_threads", lambda: 3)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")


@pytest.fixture
def planted(tmp_path):
    """Return an attempt on a stage's solution, with each (old, new) replaced."""

    def plant(stage, *edits, solution=None, time_limit=120):
        text = SOLUTIONS[(solution or stage) - 1].read_text("utf-8")
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (path := tmp_path / "my_gemm.c").write_text(text)
        return Attempt(path, STAGES[stage - 1], time_limit)

    return plant


def graded(rates):
    """A right result with these GFLOP/s in its rounds. BLAS does 100."""
    case = dict(m=1000, n=1000, k=1000, case="", dtype="float32", nbytes=1, threads=1, group="")
    records = [
        Record(subject="mine", role="function", rounds=tuple(2 / x for x in rates), **case),
        Record(subject="numpy", role="peer", rounds=(0.02,) * len(rates), **case),
    ]
    return Grade("mine", Verdict("passed", "", cases=5), records)


@pytest.fixture
def pretend(monkeypatch):
    """Have any file be right and give these timings in turn. Return those that are left."""

    def timings(*rounds, lacks=None):
        left = list(map(graded, rounds))
        monkeypatch.setattr(Attempt, "faulty_run", None)
        monkeypatch.setattr(Attempt, "grade", lambda self, timed: replace(graded([1]), records=[]))
        monkeypatch.setattr(speed, "time", lambda *_, **__: left.pop(0).records)
        monkeypatch.setattr(Attempt, "missing_idea", lambda self: lacks)
        monkeypatch.setattr(Attempt, "cause", lambda self, gflops: f"A cause at {gflops:.0f}.")
        return left

    return timings


def test_there_is_a_solution_to_each_stage_and_the_last_is_short():
    assert len(SOLUTIONS) == len(STAGES)
    assert len(SOLUTIONS[-1].read_text("utf-8").splitlines()) < 200


@pytest.mark.slow
@pytest.mark.parametrize("stage", [*range(1, 8), pytest.param(8, marks=needs_openmp)])
def test_a_reference_solution_is_right_and_has_the_idea(planted, stage, monkeypatch):
    if stage in (2, 4, 8):  # test_weeks.py traces these.
        monkeypatch.setattr(Attempt, "missing_idea", lambda self: None)
    outcome = Track(planted(stage).path).check(stage, timed=False)
    assert outcome.has_idea and "Warning" not in outcome.text, outcome


@pytest.mark.slow
def test_a_timed_check_records_the_speed_and_succeeds_whatever_it_is(planted, capsys, monkeypatch):
    small = [replace(stage, shape=(192, 192, 192)) for stage in STAGES]
    monkeypatch.setattr(stages, "STAGES", small)
    monkeypatch.setattr(speed, "MOST_TIMINGS", 1)
    monkeypatch.setattr(Attempt, "missing_idea", lambda self: None)  # test_weeks.py traces it.
    monkeypatch.setattr(Attempt, "cause", lambda self, gflops: "")
    path = planted(4).path
    assert main(["track", "check", "4", "--file", str(path)]) == 0
    assert "GFLOP/s on one thread" in capsys.readouterr().out
    assert Track(path).progress.speeds[4].share > 0


def test_an_error_in_the_code_is_shown_with_its_line(planted, capsys):
    path = planted(1, ("float x = a[i * k + p];", "x = a[i * k + p];")).path
    assert main(["track", "check", "--file", str(path)]) == 1
    assert "my_gemm.c:8" in capsys.readouterr().out
    assert not Track(path).progress.speeds


def test_a_missing_compiler_is_named(planted, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    assert "there is no compiler no-such-cc" in judge(planted(1), timed=False).text


def test_only_the_last_stage_needs_openmp(planted, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", compiler_without_openmp(tmp_path))
    monkeypatch.setattr(Attempt, "faulty_run", None)
    assert planted(3, ("void gemm", "// Later: omp.\nvoid gemm")).sizes["NR"] == 32
    assert "This compiler lacks OpenMP" in judge(planted(8), timed=False).text


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("stage", "old", "new", "cause"),
    [
        (1, "c[i * n + j] +=", "((volatile float *)0)[j] +=", "An address lies outside"),
        slow(1, "float x = a[i * k + p];", "float x; x += a[i * k + p];", "uninitialised sums"),
        slow(2, "min(KC, k - pc)", "KC", "Is the last block cut short"),
        slow(5, "jr * depth, NR", "jr * depth, 2 * NR", "Check each index into B"),
        slow(4, "MR 6", "MR 5", "MR is 5, which does not divide 192"),
        slow(6, "j < cols; j++) c[", "j < cols / 4 * 4; j++) c[", "an edge"),
    ],
)
def test_a_planted_mistake_is_named(planted, stage, old, new, cause):
    outcome = judge(planted(stage, (old, new)), timed=False)
    assert not outcome.ok
    assert cause in " ".join(outcome.text.split())


@pytest.mark.parametrize(
    ("stage", "old", "new", "found"),
    [
        (3, "c[i * ldc + j] += sums", "c[i * ldc + j] = sums", "The kernel must add to C"),
        (3, "a + ir * k + pc, k", "a + ir * k, k", "a[0, 0] is added to c[0, 0] 3 times"),
        (3, "+ pc, k, b", "+ pc, depth, b", "belongs in row 1 of C, but it reaches c[2, 0]"),
        (3, "min(KC, k - pc)", "100", "It reads outside A"),
        (3, "b[p * ldb + j]", "b[p * NR + j]", "a[0, 1] is multiplied by b[0, 32]"),
        (3, "m * n * sizeof", "n * sizeof", "c[1, 0] is never set"),
    ],
)
def test_a_wrong_address_is_traced(planted, stage, old, new, found):
    assert found in trace(HandIn(planted(stage, (old, new)).path), 192, 192, 192)


def test_right_code_has_no_wrong_address(planted):
    assert trace(HandIn(planted(3).path), 192, 192, 192) is None


@pytest.mark.slow
def test_a_function_that_is_still_empty_is_named(planted):
    text = SOLUTIONS[4].read_text("utf-8")
    body = text.partition("float *packed) {")[2].partition("\n}")[0]
    assert "pack_b is called, but at line" in judge(planted(5, (body, " /* Later. */")), False).text


@pytest.mark.slow
@needs_openmp
def test_a_buffer_that_threads_share_is_named_as_a_race(planted):
    own = "float *panel = aligned_alloc(64, MC * KC * sizeof(float));"
    shared = [(own, "static float panel[MC * KC];"), ("free(panel);", "")]
    # A pause lets the other threads overwrite the panel, however few cores there are.
    pause = [("<omp.h>", "<omp.h>\n#include <unistd.h>"), (PACK_A, f"{PACK_A} usleep(2000);")]
    assert "a race" in judge(planted(8, *shared, *pause), timed=False).text


@pytest.mark.slow
@needs_openmp
def test_rows_that_no_share_holds_are_named(planted):
    text = SOLUTIONS[7].read_text("utf-8")
    call = text[text.rindex("five_loops(") :].partition(",")[0]
    attempt = planted(8, (call, "five_loops(m / omp_get_max_threads()"))
    assert "Likely cause: the shares" in judge(attempt, timed=False).text


@needs_sanitizer
@pytest.mark.parametrize(
    ("stage", "old", "new", "fault", "line"),
    [
        (1, "j < n;", "j <= n;", "past the end of", "j <= n"),
        (2, "a[i * k + p]", "a[i * k + p - 1]", "reads before the start of a", "p - 1"),
        slow(4, "ldb + v * LANES", "ldb + v * LANES + 1", "reads past the end of b", "load(b"),
        slow(5, "KC * NC * sizeof", "KC * 192 * sizeof", "196,608 bytes that line", "memcpy"),
        slow(6, "whole[MR * NR]", "whole[MR * NR - 1]", "outside the array whole", "load("),
    ],
)
def test_the_line_that_leaves_an_array_is_found(planted, stage, old, new, fault, line):
    attempt = planted(stage, (old, new))
    assert fault in attempt.faulty_run.fault
    assert line in attempt.quote(attempt.faulty_run.lines[0])


@needs_sanitizer
def test_a_read_past_b_fails_even_if_the_products_are_right(planted, monkeypatch):
    monkeypatch.setattr(Attempt, "grade", lambda self, timed: graded([90]))
    outcome = judge(planted(1, ("memset(", "volatile float x = b[k * n]; memset(")), timed=True)
    assert not outcome.ok and outcome.speed is None
    assert "reads past the end of b" in outcome.text


@needs_sanitizer
def test_a_failed_check_shows_what_was_printed(planted):
    printing = 'for (int i = 0; i < 99; i++) __builtin_printf("%d: %g\\n", i, a[0]); memset('
    attempt = planted(1, ("memset(", printing), ("+= x", "-= x"))
    text = judge(attempt, timed=False).text
    assert "it printed:\n    0: 1\n    1: 1\n" in text
    assert text.endswith("    11: 1\n    ...")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("a[i * k + p]", "a[i, p]", "Part of line 8 has no effect"),
        ("n * sizeof(float)", "n", "memset counts bytes"),
        (
            "j++) c[",
            "j++)\n                x += 0;\n                c[0] += 0; long j = 0; c[",
            "indentation",
        ),
    ],
)
def test_a_habit_from_python_is_named(planted, old, new, cause):
    attempt = planted(1, (old, new))
    assert cause in mistakes.explain_run(attempt, sanitizer.Run((1, 1, 1), lines=(1,)))


@needs_sanitizer
@pytest.mark.slow
def test_an_endless_loop_is_found_before_the_time_limit(planted, monkeypatch):
    monkeypatch.delattr(Attempt, "grade")
    outcome = judge(planted(1, ("for (long p = 0; p < k; p++)", "for (long p = 0;;)")), False)
    assert "is in a loop that never ends" in outcome.text


@pytest.mark.slow
def test_an_endless_loop_is_stopped_with_no_sanitizer_too(planted, monkeypatch):
    monkeypatch.setattr(sanitizer, "SANITIZER", ("-fsanitize=none-such",))
    attempt = planted(1, ("for (long p = 0; p < k; p++)", "for (long p = 0;;)"), time_limit=3)
    outcome = judge(attempt, timed=False)
    assert not outcome.ok
    assert "A loop never ends" in outcome.text
    assert "has no AddressSanitizer" in outcome.text


NOISY = [40, 60, 85, 95, 99]


@pytest.mark.parametrize(
    ("timings", "reached", "ending"),
    [
        ([[81, 99, 85, 90, 85]], True, "Begin stage 8."),
        ([[79, 40, 70, 70, 70]], False, "Advice: A cause at 70."),
        ([[50, 85, 86, 87, 88], [84, 85, 86, 87, 88]], True, "Begin stage 8."),
        ([[90], [90] * 4], True, "Begin stage 8."),
        ([[78, 79, 81, 82, 83]] * 4, True, "Begin stage 8."),
        ([[77, 78, 79, 81, 82]] * 4, False, "Advice: A cause at 79."),
        ([NOISY] * 4, False, "Close other programs, and check again."),
    ],
)
def test_it_is_timed_until_the_verdict_is_clear(planted, pretend, timings, reached, ending):
    left = pretend(*timings, NOISY)
    outcome = judge(planted(7), timed=True)
    assert (outcome.ok, outcome.reached, len(left)) == (True, reached, 1)
    assert " ".join(outcome.text.split()).endswith(ending)


@pytest.mark.parametrize(("asked", "cores", "timed"), [(1, 0.4, 1), (3, 2.9, 3), (3, 1.5, 1)])
def test_other_programs_do_not_move_a_speed(planted, monkeypatch, asked, cores, timed):
    def timings(self, case, threads, effort):
        record = replace(graded([2 / 5]).records[0], threads=threads[0])
        return [Timing(record, cpu=[5 * cores if threads[0] > 1 else 2])] * 2

    monkeypatch.setattr(Timer, "timings", timings)
    own, _ = speed.time(planted(8).hand_in, STAGES[7], asked)
    assert (own.threads, own.seconds) == (timed, pytest.approx(5 if timed > 1 else 2, abs=0.02))


def test_a_busy_machine_does_not_hide_a_product_that_is_wrong_on_threads(planted, monkeypatch):
    def timings(self, case, threads, effort):
        own, blas = graded([90]).records
        return [
            Timing(replace(own, status="wrong") if threads[0] > 1 else own, [0]),
            Timing(blas, [0]),
        ]

    monkeypatch.setattr(Timer, "timings", timings)
    assert speed.time(planted(8).hand_in, STAGES[7], 3)[0].status == "wrong"


def test_the_starter_is_timed_on_two_rows_and_blas_on_all(planted, pretend, monkeypatch):
    def time(hand_in, stage, threads):
        own, blas = graded([1] * 5).records
        return [replace(own, m=stage.shape[0], rounds=(0.004,) * 5), blas]

    pretend(lacks="It walks down columns.")
    monkeypatch.setattr(speed, "time", time)
    monkeypatch.setattr(speed, "run", lambda *_, **__: graded([1] * 5).records[1:])
    assert judge(planted(1), timed=True).speed == pytest.approx((1, 0.01))


def test_only_the_best_speed_with_the_idea_is_kept(planted, pretend):
    track = Track(planted(5).path)
    for rate, lacks in [(70, None), (30, None), (99, "It does not pack.")]:
        pretend([rate] * 5, lacks=lacks)
        outcome = track.check(5)
        assert track.progress.speeds[5].share == pytest.approx(0.7)
    assert outcome.ok and not outcome.reached
    assert outcome.text.endswith("Not done yet. It does not pack.")


def test_a_failure_that_only_the_timing_sees_is_not_blamed_on_the_shares(planted, monkeypatch):
    wrong = graded([90])
    wrong.records[0] = replace(wrong.records[0], status="wrong", note="c[0, 300] is 0")
    monkeypatch.setattr(Attempt, "faulty_run", None)
    monkeypatch.setattr(Attempt, "grade", lambda self, timed: wrong if timed else graded([90]))
    assert "Likely cause: It is right on small products" in mistakes.explain(planted(8), wrong)


def test_a_block_that_may_overrun_its_buffer_gets_a_warning(planted, pretend):
    pretend([90] * 5)
    outcome = judge(planted(7, ("MC 1536", "MC 1000")), timed=True)
    assert "Warning: MC is 1000, which is no multiple of MR, 6" in outcome.text


@pytest.mark.parametrize(
    ("stage", "evidence"),
    [
        (1, "lines for each multiply-add"),
        slow(2, "fetches B into L2 8 times"),
        slow(4, "takes one float at a time"),
        (5, "reads each element of B 32 times"),
        slow(7, "reads each element of A"),
        pytest.param(8, "does 100% of the work", marks=[pytest.mark.slow, needs_openmp]),
    ],
)
def test_a_stage_that_was_only_begun_lacks_its_idea(tmp_path, stage, evidence):
    track = Track(tmp_path / "my_gemm.c")
    if stage > 1:
        track.path.write_bytes(SOLUTIONS[stage - 2].read_bytes())
    track.begin(stage)
    lacks = Attempt(track.path, STAGES[stage - 1], 120).missing_idea()
    assert lacks.startswith(f"The idea of stage {stage},") and evidence in lacks


PLAIN_LOOPS = """if (m % MR || n % NR) {
    for (long i = 0; i < m; i++) for (long p = 0; p < k; p++) for (long j = 0; j < n; j++)
        c[i * n + j] += a[i * k + p] * b[p * n + j];
} else for (long pc"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "old", "new", "evidence"),
    [
        (4, "MR 6", "MR 24", "not all in registers"),
        (6, "for (long pc", PLAIN_LOOPS, "on uneven sizes too"),
        (7, "pack_b(depth, width, b", f"{PACK_A} pack_b(depth, width, b", "element of A 9 times"),
    ],
)
def test_an_idea_that_is_only_named_is_missing(planted, stage, old, new, evidence):
    assert evidence in planted(stage, (old, new)).missing_idea()


def test_why_is_asked_about_the_timed_product(planted, monkeypatch):
    def explain(hand_in, shape, gflops):
        return SimpleNamespace(brief=f"{shape[0]} {gflops}")

    monkeypatch.setattr("tiers.learn.track.attempt.explain", explain)
    assert planted(7).cause(10) == "1921 10"
