import math
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from tiers import bench
from tiers.bench import hardware, timing
from tiers.bench.cases import Case
from tiers.bench.hardware import bandwidth, peak
from tiers.bench.timing import time_block, wait_for_idle_workers
from tiers.core.rules import DTYPE_NAMES


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when a test moves it."""
    clock = SimpleNamespace(now=0.0)

    def timeit(function, number):
        start = clock.now
        for _ in range(number):
            function()
        return clock.now - start

    def timer(function):
        return SimpleNamespace(timeit=lambda number: timeit(function, number))

    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(timing, "timeit", SimpleNamespace(Timer=timer))
    return clock


def test_there_is_a_record_for_each_shape_and_subject():
    records = bench.run(["blocked", "numpy", np.matmul], [(3, 5, 7), 4], threads=1)
    assert [(r.subject, r.role, r.tier, r.m, r.n, r.k) for r in records] == [
        (*who, *shape)
        for shape in [(3, 5, 7), (4, 4, 4)]
        for who in [
            ("blocked", "tier", "blocked:tiles"),
            ("numpy", "peer", None),
            ("matmul", "function", None),
        ]
    ]
    assert all(r.ok and r.seconds == min(r.rounds) > 0 for r in records)
    assert (records[0].flops, records[0].nbytes) == (210, 4 * (21 + 35 + 15))


@pytest.mark.parametrize("dtype", DTYPE_NAMES)
def test_every_dtype_is_timed(dtype):
    records = bench.run(["auto", "numpy"], [(5, 6, 7)], dtype=dtype, threads=1)
    assert [(r.status, r.dtype) for r in records] == [("ok", dtype)] * 2
    assert records[0].flops == (1680 if "complex" in dtype else 420)


def test_the_rate_is_that_of_the_fastest_call_after_the_first(clock):
    durations = iter([0.7, 1e-5, 1e-5, 0.004, 0.002, 0.003])  # Nor do the two probes count.

    def kernel(a, b):
        clock.now += next(durations)
        return a @ b

    (record,) = bench.run([kernel], [(10, 20, 50)], threads=1)
    assert record.rounds == pytest.approx((0.004, 0.002, 0.003))
    assert record.gflops == pytest.approx(2e4 / 0.002 / 1e9)


def test_short_calls_are_timed_in_runs(clock):
    counts = []

    class Counted(timing.Call):
        def time(self, count):
            counts.append(count)
            return super().time(count)

    call = Counted(lambda: setattr(clock, "now", clock.now + 2**-20))
    effort = timing.Effort(block_seconds=2**-10, run_seconds=2**-12)
    assert time_block(call, 1.0, effort) == 2**-20
    assert counts == [1, 256, 256, 256, 256]


def test_what_would_take_too_long_is_never_started(clock):
    shapes = []

    def slow(a, b):
        shapes.append(a.shape)
        clock.now += 1e-7 * a.size * b.shape[1]
        return a @ b

    small, large = bench.run([slow], [100, 1024], threads=1)
    assert small.ok
    assert (large.status, large.note) == ("skipped", "one call would take about 110 s")
    assert math.isnan(large.gflops)
    assert max(shapes) == (128, 128)


def test_a_slow_first_call_is_no_reason_to_skip(clock):
    delays = iter([30.0])

    def compiles_once(a, b):
        clock.now += next(delays, 1e-4)
        return a @ b

    (record,) = bench.run([compiles_once], [256], threads=1)
    assert record.seconds == pytest.approx(1e-4)


def test_corners_keep_a_kernels_tile_and_can_be_turned_off(clock):
    seen = set()

    def tiled(a, b):
        seen.add((a.shape[0], b.shape[1]))
        return a @ b

    bench.run([tiled], [(6 * 41, 16 * 15, 250)], threads=1)
    assert len(seen) > 1
    assert all(m % 6 == 0 and n % 16 == 0 for m, n in seen)
    seen.clear()
    bench.run([tiled], [250], threads=1, max_seconds=math.inf)
    assert seen == {(250, 250)}


def test_corners_keep_the_multiple_that_a_kernel_was_promised():
    corner = Case.of(640, 1280, 640).operands().corner(64, multiple_of=160)
    assert (corner.a.shape, corner.b.shape) == ((160, 160), (160, 160))


def one_wrong_element(a, b):
    c = a @ b
    c[-1, -1] += 1
    return c


def zeroes_its_input(a, b):
    a[...] = 0
    return a @ b


@pytest.mark.parametrize(
    ("function", "status", "note"),
    [
        (one_wrong_element, "wrong", "1 of 1050 elements"),
        (zeroes_its_input, "wrong", "elements wrong"),
        (lambda a, b: (a @ b).T, "wrong", "shape (150, 7)"),
        (lambda a, b: a @ b * np.nan, "wrong", "nan"),
        (lambda a, b: (a @ b).astype("float16"), "wrong", "float16, not an array of float32"),
        (lambda a, b: None, "wrong", "returned None"),
        (lambda a, b: 1 // 0, "failed", "ZeroDivisionError"),
    ],
)
def test_a_bad_function_gets_no_time_and_spoils_no_other(function, status, note):
    bad, good = bench.run([function, "blocked"], [(7, 150, 9)], threads=1)
    assert (bad.status, bad.rounds, good.status) == (status, (), "ok")
    assert note in bad.note


def test_a_tier_that_refuses_says_why():
    (record,) = bench.run("blas", [4], dtype="int16")
    assert record.status == "unsupported"
    assert "not int16" in record.note


def test_subjects_keep_names_of_their_own():
    twins = [lambda a, b: a @ b, lambda a, b: a @ b]
    assert [r.subject for r in bench.run(twins, [2])] == ["<lambda>", "<lambda> #2"]
    assert [r.subject for r in bench.run({"mine": np.matmul, 8: "blas"}, [2])] == ["mine", "8"]


def test_threads_bind_every_library_and_are_given_back():
    def pools():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen = []

    def spy(a, b):
        seen.append(pools())
        return a @ b

    bench.run(["blas"], [2])
    before = threadpool_info()
    records = bench.run(["naive", spy], [4], threads=[3, 1])
    assert [(r.subject, r.threads) for r in records] == [("naive", 1), ("spy", 1), ("spy", 3)]
    assert {frozenset(sizes) for sizes in seen} == {frozenset({1}), frozenset({3})}
    assert threadpool_info() == before


def test_subjects_take_turns_and_threads_come_to_rest_between_them(monkeypatch, clock):
    events = []
    monkeypatch.setattr(timing, "wait_for_idle_workers", lambda: events.append("."))
    subjects = {x: lambda a, b, x=x: events.append(x) or a @ b for x in "AB"}
    bench.run(subjects, [2], threads=2)
    assert "".join(events) == ".AAA.BBBB.AA.BB.A"


def test_waiting_ends_when_the_other_threads_stop(monkeypatch):
    cpu_time = iter([0, 0.02, 0.02, 0.04, 0.04, 0.04])
    naps = []
    clock = iter([0, 0.001, 0.002, 0.004, "unread"])
    fake = SimpleNamespace(
        process_time=cpu_time.__next__, perf_counter=clock.__next__, sleep=naps.append
    )
    monkeypatch.setattr(timing, "time", fake)
    wait_for_idle_workers()
    assert len(naps) == 3
    assert list(clock) == ["unread"]  # It stayed awake for 3 ms.


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"subjects": ["fast"]}, ValueError, "unknown tier 'fast'"),
        ({"subjects": ["blocked:kji"]}, ValueError, "blocked:ijk, blocked:ikj"),
        ({"subjects": [3]}, TypeError, "a tier's name or a function"),
        ({"shapes": [(2, 3)]}, ValueError, r"\(m, n, k\)"),
        ({"shapes": ["512"]}, ValueError, r"\(m, n, k\)"),
        ({"shapes": [(2, 0, 2)]}, ValueError, "positive whole number, not 0"),
        ({"shapes": [2.5]}, ValueError, "not 2.5"),
        ({"shapes": [2, 10**7]}, MemoryError, "10000000x10000000x10000000"),
        ({"shapes": [2, 10**30]}, MemoryError, "GB"),
        ({"dtype": "bool"}, TypeError, "no dtype 'bool'"),
        ({"threads": 0}, ValueError, "thread count"),
        ({"threads": 10**6}, ValueError, "thread count"),
        ({"max_seconds": math.nan}, ValueError, "max_seconds"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(arguments, error, message):
    calls = []
    with pytest.raises(error, match=message):
        bench.run(**{"subjects": [lambda a, b: calls.append(1)], "shapes": [2]} | arguments)
    assert not calls


def test_the_table_has_rates_steps_and_shares(record):
    rows = [
        record("naive", 100),
        record("blocked", 100, 2),
        record("packed", 100, 70, 80),
        record("packed", 100, 150, threads=2),
    ]
    assert [" ".join(line.split()) for line in bench.table(rows).splitlines()[2:]] == [
        "naive 1 skipped:",
        "blocked 1 1.00 ms 2.00 2.0%",
        "packed 1 25.0 us 80.0 80% 40.0x over blocked",
        "packed 2 13.3 us 150 75% 1.88x over 1 thread",
    ]


def test_a_name_cannot_command_the_terminal(record):
    assert r"red\x1b[31m\n" in bench.table([record("red\x1b[31m\n", 8, 1)])


def test_a_busy_spell_cannot_lower_the_peak(monkeypatch):
    rates = iter([40, 50, 45, 45, 45, 90, 30])
    monkeypatch.setattr(hardware, "fma_peak", lambda dtype: next(rates))
    monkeypatch.setattr(hardware, "_best_peaks", {})
    assert [peak("float32"), peak("complex64"), peak("float32")] == [50, 90, 90]


def test_bandwidth_is_bytes_over_the_best_time_and_spares_a_small_machine(monkeypatch):
    def repeat(read, **options):
        assert read() == [1, 1]
        return [2e-3, 1e-3]

    monkeypatch.setattr(hardware, "memory_limit", lambda: 16_000_000)
    monkeypatch.setattr(hardware.timeit, "repeat", repeat)
    assert bandwidth.__wrapped__(2) == pytest.approx(4)
