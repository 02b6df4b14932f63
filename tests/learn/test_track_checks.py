"""What the track's check says of the reference solutions, and of mistakes planted in them."""

from pathlib import Path

import pytest
from checker.hand_ins import compiler_without_openmp

from tiers.bench import Grade, Record
from tiers.cli import main
from tiers.learn.track import STAGES, Track, advice, mistakes, sanitizer
from tiers.learn.track.attempt import Attempt
from tiers.learn.track.outcome import judge
from tiers.learn.track.tracing import trace
from tiers.testing import HandIn, Verdict, compiler

SOLUTIONS = sorted((Path(__file__).parents[2] / "notebooks/solutions/track").glob("*.c"))
needs_sanitizer = pytest.mark.skipif(not sanitizer.has_sanitizer(), reason=sanitizer.NO_SANITIZER)
needs_openmp = pytest.mark.skipif(
    bool(compiler.refusal([compiler.OPENMP])), reason="the compiler has no OpenMP"
)


@pytest.fixture(autouse=True)
def same_machine(monkeypatch):
    """The advice and the threads must not follow this CPU's caches and cores."""
    monkeypatch.setattr(advice, "cache_sizes", lambda: (32 << 10, 1 << 20, 32 << 20))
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


def graded(gflops, blas_rounds=(0.02, 0.02, 0.02)):
    """A right result on 2 * 10^9 operations. BLAS does 100 GFLOP/s at its best."""
    case = dict(m=1000, n=1000, k=1000, case="", dtype="float32", nbytes=1, threads=1, group="")
    records = [
        Record(subject="mine", role="function", rounds=(2 / gflops,), **case),
        Record(subject="numpy", role="peer", rounds=blas_rounds, **case),
    ]
    return Grade("mine", Verdict("passed", "", cases=5), records)


def test_there_is_a_solution_to_each_stage_and_the_last_is_short():
    assert len(SOLUTIONS) == len(STAGES)
    assert len(SOLUTIONS[-1].read_text("utf-8").splitlines()) < 200


@pytest.mark.slow
@pytest.mark.parametrize("stage", [*range(1, 8), pytest.param(8, marks=needs_openmp)])
def test_a_reference_solution_is_right(planted, stage):
    outcome = Track(planted(stage).path).check(stage, timed=False)
    assert outcome.ok, outcome


@pytest.mark.slow
def test_a_timed_check_records_the_speed_and_succeeds_whatever_it_is(planted, capsys):
    path = planted(4).path
    assert main(["track", "check", "4", "--file", str(path)]) == 0
    assert "of BLAS. The goal is" in capsys.readouterr().out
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
    assert "This compiler lacks OpenMP" in advice._threads(planted(8), graded(10))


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
    assert "pack_b is called, but" in judge(planted(5, (body, " /* Later. */")), False).text


@pytest.mark.slow
@needs_openmp
def test_a_buffer_that_threads_share_is_named_as_a_race(planted):
    own = "float *panel = aligned_alloc(64, MC * KC * sizeof(float));"
    attempt = planted(8, (own, "static float panel[MC * KC];"), ("free(panel);", ""))
    assert "a race" in judge(attempt, timed=True).text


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
    monkeypatch.setattr(Attempt, "grade", lambda self, timed: graded(90))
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


@pytest.mark.parametrize(("gflops", "reached"), [(79.99, False), (80.01, True)])
def test_a_missed_speed_is_advice_and_no_failure(planted, monkeypatch, gflops, reached):
    monkeypatch.setattr(Attempt, "grade", lambda self, timed: graded(gflops))
    monkeypatch.setattr(Attempt, "gflops", lambda self, shape: gflops)
    outcome = judge(planted(7, solution=6), timed=True)
    assert outcome.ok and outcome.reached == reached
    assert ("is 79% of BLAS" in outcome.text and "Advice" in outcome.text) != reached


def test_a_stage_is_not_done_while_its_starting_code_is_unused(planted, monkeypatch):
    monkeypatch.setattr(Attempt, "grade", lambda self, timed: graded(90))
    track = Track(planted(4).path)
    track.begin(5)
    assert "does not use pack_b yet" in track.check().text


def test_a_tile_beyond_the_registers_is_named_even_at_the_goal(planted, monkeypatch):
    monkeypatch.setattr(Attempt, "grade", lambda self, timed: graded(90))
    monkeypatch.setattr(Attempt, "faulty_run", None)
    assert advice.too_large_a_tile(planted(4)) is None
    assert "A smaller tile" in " ".join(judge(planted(4, ("MR 6", "MR 24")), True).text.split())


def test_a_block_that_may_overrun_its_buffer_gets_a_warning(planted, monkeypatch):
    monkeypatch.setattr(Attempt, "grade", lambda self, timed: graded(90))
    monkeypatch.setattr(Attempt, "faulty_run", None)
    outcome = judge(planted(7, ("MC 1536", "MC 1000")), timed=True)
    assert "Warning: MC is 1000, which is no multiple of MR, 6" in outcome.text


@pytest.mark.parametrize(
    ("stage", "edits", "in_cache", "cause"),
    [
        (1, [("c[i * n + j] += x * b[p * n + j]", "c[i] += x * b[j * n]")], 10, "one float at a"),
        (2, [("KC 64", "KC 4096")], 10, "A block of B takes 16,384 KiB"),
        (4, [("MR 6", "MR 24")], 10, "The sums are on the stack"),
        (4, [("MR 6", "MR 1")], 10, "Choose a tile with at least 8"),
        (5, [("KC 256", "KC 16")], 10, "KC is 16"),
        (7, [("NC 256", "NC 64")], 20, "2.0 times as fast on matrices that fit"),
    ],
)
def test_a_slow_file_is_told_why(planted, monkeypatch, stage, edits, in_cache, cause):
    monkeypatch.setattr(Attempt, "gflops", lambda self, shape: in_cache)
    assert cause in advice.advise(planted(stage, *edits), graded(10))


def test_sound_code_on_a_busy_machine_is_not_blamed(planted):
    grade = graded(10, blas_rounds=(0.02, 0.04, 0.05))
    assert "The machine is busy" in advice.advise(planted(7, ("NC 256", "NC 64")), grade)
