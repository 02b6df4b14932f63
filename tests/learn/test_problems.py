"""The judge of the three problems. `test_exercises.py` tries the solutions and wrong answers."""

from itertools import count

import pytest

from tiers.grading.isolation import HandInError
from tiers.learn import problems
from tiers.learn.problems import judge
from tiers.learn.problems.catalogue import PROBLEMS
from tiers.testing.compiler import link, saved

SMALL = PROBLEMS["int8"]._replace(cases=((2, 3, 5),), timed=(40, 9, 7), operations=10**9)
PLAIN = """
static void plain(long m, long n, long k, const signed char* a, const signed char* b, int* c) {
    for (long i = 0; i < m * n; i++) {
        c[i] = 0;
        for (long p = 0; p < k; p++) c[i] += a[i / n * k + p] * b[p * n + i % n];
    }
}
void multiply(long m, long n, long k, const signed char* a, const signed char* b, int* c) { BODY }
"""
RIGHT = PLAIN.replace("BODY", "plain(m, n, k, a, b, c);")


def judged(code, problem=SMALL):
    return judge.measure(problem, str(link(saved("answer.c", code))))


def test_an_answer_that_remembers_its_result_is_wrong():
    body = """static int last[360], rows;
        if (m != rows) plain(rows = m, n, k, a, b, last);
        __builtin_memcpy(c, last, 4 * m * n);"""
    with pytest.raises(HandInError, match="in a later call with new numbers"):
        judged(PLAIN.replace("BODY", body), SMALL._replace(cases=()))


def test_no_two_calls_have_the_same_operands():
    body = """static signed char last[10];
        if (!__builtin_memcmp(last, a, 10)) return;
        __builtin_memcpy(last, a, 10);
        plain(m, n, k, a, b, c);"""
    rate, _ = judged(PLAIN.replace("BODY", body))
    assert rate > 0


def test_the_rate_is_that_of_the_fastest_call(monkeypatch):
    monkeypatch.setattr(judge, "CLOCK", count(step=0.25).__next__)
    assert judged(RIGHT)[0] == 4


@pytest.mark.parametrize(("rate", "met"), [(49.9, False), (50, True)])
def test_a_right_answer_must_meet_the_budget(rate, met, monkeypatch, capsys):
    monkeypatch.setattr(problems, "run_isolated", lambda *_, **__: (rate, 100))
    if met:
        problems.check("int8", RIGHT)
    else:
        with pytest.raises(AssertionError, match="right, but too slow"):
            problems.check("int8", RIGHT)
    assert f"{rate:.1f}% of the peak. The budget is 50%." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("void multiply() { oops }", "does not compile"),
        pytest.param("void other(void) {}", "no function multiply", marks=pytest.mark.slow),
        pytest.param("void multiply(void) { __builtin_trap(); }", "died", marks=pytest.mark.slow),
    ],
)
def test_broken_code_gets_a_message_and_spares_the_notebook(code, words):
    with pytest.raises(AssertionError, match=words):
        problems.check("int8", code)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["m * n", "-1"])
def test_a_store_outside_c_is_found_even_if_it_changes_nothing(place, monkeypatch):
    monkeypatch.setitem(PROBLEMS, "int8", SMALL)
    body = f"plain(m, n, k, a, b, c); ((volatile int*)c)[{place}] += 0;"
    with pytest.raises(AssertionError, match=r"m = 2, n = 3, k = 5 .* it stores outside c"):
        problems.check("int8", PLAIN.replace("BODY", body))


def test_an_unknown_problem_is_refused_with_the_names():
    with pytest.raises(ValueError, match="correlation, min-plus, int8"):
        problems.check("paths", "")
