import timeit
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from tiers.bench import timing
from tiers.learn import best_time, best_times, compile_c, exercise, gflops, operands, table
from tiers.testing.compiler import CompileError


def test_an_exercise_says_how_it_went(capsys):
    with exercise("1.1"):
        pass
    with exercise("1.2"):
        raise AssertionError("Look again.")
    with exercise("1.3"):
        raise NotImplementedError
    solved, hinted, unwritten = capsys.readouterr().out.splitlines()
    assert solved == "Exercise 1.1: solved."
    assert hinted == "Exercise 1.2: not yet. Look again."
    assert unwritten.startswith("Exercise 1.3: not yet. Write your answer")


def test_a_bug_in_an_answer_keeps_its_traceback():
    with pytest.raises(IndexError), exercise("1.1"):
        np.zeros(3)[3] = 1


def test_the_stopwatch_reports_the_fastest_call(monkeypatch):
    now = [0.0]
    clock = SimpleNamespace(perf_counter=lambda: now[0])
    monkeypatch.setattr(timing, "time", clock)
    timer = partial(timeit.Timer, timer=clock.perf_counter)
    monkeypatch.setattr(timing, "timeit", SimpleNamespace(Timer=timer))

    def call(*args, durations):
        now[0] += next(durations)

    assert best_time(call, durations=iter([0.25, 0.0625, 0.25])) == 0.0625
    slow_at_first = partial(call, durations=iter([1.0, 0.5, 2.0]))
    assert best_times({"x": slow_at_first}) == {"x": 0.5}
    assert gflops(call, *operands(2, 3, 5), durations=iter([1.0])) == 2 * 2 * 3 * 5 / 1e9


def test_edited_c_replaces_the_old_and_takes_arrays():
    x = np.zeros(1, np.float32)
    for value in (1, 2):
        compile_c(f"void set(float* x) {{ *x = {value}; }}").set(x.ctypes)
        assert x[0] == value


def test_a_compile_error_quotes_the_compiler():
    with pytest.raises(CompileError, match=r"(?s)cell\.c:2.*missing_name"):
        compile_c("int f(void) {\n return missing_name; }")


def test_a_table_rounds_measurements_but_not_counts():
    rows = table(["rate", "count"], [(np.float32(1.23456), 1234567)]).splitlines()
    assert rows[-1] == "| 1.23 | 1,234,567 |"
