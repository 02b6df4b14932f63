"""`accelerate`. The tally says who ran a product, so that no test passes by leaving it to NumPy."""

import asyncio
import inspect
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from faults.support import in_new_process
from faults.test_concurrency import in_a_fork
from faults.test_memory import no_more_memory
from numpy.lib.stride_tricks import as_strided
from shared.support import assert_same

from interop.support import counted, ctrl_c_stops, numbers, tallied
from tiers import accelerate, explain

SQUARE = np.ones((40, 40), np.int32)


def is_active():
    return counted(np.matmul, SQUARE, SQUARE)[1] == 1


@pytest.mark.parametrize("dtype", "?bBhHiIlLqQefdFD")
def test_results_are_numpys_in_value_dtype_and_layout(dtype, rng):
    shapes = [((600, 4, 5), (600, 5, 3)), ((3, 1, 700, 4, 4), (2, 1, 4, 4)), ((50, 60), (60, 70))]
    shapes += [((30_000,), (30_000,)), ((300, 200), (200,)), ((200,), (2, 200, 300))]
    layouts = [np.asarray, np.asfortranarray, np.flip, lambda x: x.repeat(2, -1)[..., ::2]]
    taken = 0
    for a_shape, b_shape in shapes:
        for layout in layouts:
            a, b = layout(numbers(rng, a_shape, dtype)), layout(numbers(rng, b_shape, dtype))
            expected = a @ b
            with accelerate():
                result, ours, _ = counted(np.matmul, a, b)
                out = np.matmul(a, b, out=layout(np.zeros_like(expected)) if a.ndim > 1 else None)
            assert (type(result), result.strides) == (type(expected), expected.strides)
            assert_same(np.asarray(result), expected)
            assert_same(np.asarray(out), expected)
            taken += ours > 0
    assert taken >= 4


def test_numpy_still_casts_overrides_and_copies_an_overlapping_out(rng):
    a, b = numbers(rng, (40, 40), "b"), numbers(rng, (40, 40), "H")
    expected, square, objects = a @ b, a @ a, a.astype(object) @ b.astype(object)
    with accelerate():
        result, taken, _ = counted(np.matmul, a.view(np.ma.MaskedArray), b.astype(">u2"))
        assert type(result) is np.ma.MaskedArray and taken == 1
        assert_same(result.data, expected)
        assert (a.astype(object) @ b.astype(object) == objects).all()
        a @= a
        assert_same(a, square)
        with pytest.raises(ValueError, match="mismatch in its core dimension"):
            a @ b[1:]


def test_what_is_left_to_numpy_and_why():
    repeated = as_strided(np.zeros(40, np.int32), (40, 40), (0, 4))
    with accelerate():
        for a, b, out, why in [
            (np.ones((3, 3), int), np.ones((3, 3), int), None, "too small"),
            (np.ones((300, 300)), np.ones((300, 300)), None, "BLAS"),
            (np.ones((200, 9, 60), int)[..., ::2], np.ones((200, 30, 1), int), None, "loops"),
            (SQUARE, SQUARE, repeated, "overlaps"),
            (SQUARE.astype(object), SQUARE, None, "dtype"),
        ]:
            with tallied() as rows:
                assert (np.matmul(a, b, out) == a.shape[-1]).all()
            assert [why in row.why_left for row in rows] == [True]
        assert_same(np.ones((5000, 0), int) @ np.ones((0, 9), int), np.zeros((5000, 9), int))


def test_blocks_nest_overlap_and_end_with_an_exception():
    assert counted(np.matmul, SQUARE, SQUARE)[1:] == (0, 0)
    first, second = accelerate(), accelerate()
    with pytest.raises(KeyError), first:
        with first, second:
            assert is_active()
        assert is_active()
        raise KeyError
    assert not is_active()

    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), first.__exit__(None, None, None)
    assert is_active()
    second.__exit__(None, None, None)
    assert counted(np.matmul, SQUARE, SQUARE)[1:] == (0, 0)
    assert accelerate()(is_active)()


def test_a_decorated_generator_is_accelerated_while_it_runs():
    at_the_end = []

    @accelerate()
    def generator(first):
        try:
            sent = yield first, is_active()
            try:
                yield sent, is_active()
            except KeyError:
                yield "caught", is_active()
            return "done"
        finally:
            at_the_end.append(is_active())

    assert inspect.isgeneratorfunction(generator) and generator.__name__ == "generator"
    items = generator(first=1)
    assert (next(items), is_active()) == ((1, True), False)
    assert (items.send(2), items.throw(KeyError())) == ((2, True), ("caught", True))
    with pytest.raises(StopIteration, match="done"):
        next(items)
    next(items := generator(1))
    items.close()
    assert at_the_end == [True, True] and not is_active()


def test_a_decorated_coroutine_is_accelerated_until_it_returns():
    @accelerate()
    async def coroutine(x):
        return x, is_active(), await asyncio.to_thread(is_active), is_active()

    assert inspect.iscoroutinefunction(coroutine)
    assert asyncio.run(coroutine(1)) == (1, True, True, True) and not is_active()


def test_a_decorated_async_generator_is_accelerated_while_it_runs(caplog):
    at_the_end = []

    @accelerate()
    async def generator():
        try:
            sent = yield await asyncio.to_thread(is_active)
            try:
                yield sent, is_active()
            except KeyError:
                yield "caught", is_active()
        finally:
            await asyncio.sleep(0)
            at_the_end.append(is_active())

    async def main():
        items = generator()
        assert (await anext(items), is_active()) == (True, False)
        assert (await items.asend(2), await items.athrow(KeyError())) == (
            (2, True),
            ("caught", True),
        )
        assert [x async for x in items] == []
        await anext(unfinished := generator())
        return unfinished  # The event loop closes it.

    assert inspect.isasyncgenfunction(generator)
    asyncio.run(main())
    assert at_the_end == [True, True] and not is_active() and not caplog.records


def test_a_numpy_that_does_not_call_our_loops_is_left_as_it_was(monkeypatch):
    monkeypatch.setattr(np, "matmul", np.dot)
    with pytest.warns(RuntimeWarning, match=np.__version__), accelerate():
        assert counted(lambda: SQUARE @ SQUARE)[1:] == (0, 0)


def reports(a, b, out=None, **modes):
    """Return the floating-point errors that NumPy reports of a product, and the result."""
    seen = []
    with np.errstate(call=lambda error, _: seen.append(error), **modes):
        return seen, np.matmul(a, b, out).copy()


@pytest.mark.parametrize("dtype", "efdFD")
def test_no_warning_appears_that_numpy_would_not_give(dtype):
    a, b = np.ones((2, 2000, 3, 3), dtype)
    a[:, 0, 0] = np.inf if np.dtype(dtype).kind == "f" else np.nan
    for under in ("call", "ignore"):
        expected = reports(a, b, all="call", under=under)
        with accelerate():
            np.testing.assert_equal(reports(a, b, all="call", under=under), expected)
    a[:, 0, 0] = np.nan
    with np.errstate(all="raise", under="ignore"), accelerate():
        result, taken, _ = counted(np.matmul, a, b)
    assert taken and np.isnan(result[:, 0]).all() and (result[:, 1:] == 3).all()


@pytest.mark.parametrize("dtype", "efdFD")
@pytest.mark.parametrize("error", ["overflow", "underflow", "invalid value", "signalling", None])
def test_floating_point_errors_are_numpys_wherever_they_arise(dtype, error):
    limits = np.finfo(dtype)
    values = {
        "overflow": (limits.max, 2),
        "underflow": (limits.tiny, limits.tiny),
        "invalid value": (np.inf, 0),
        "signalling": ((np.array(np.inf, limits.dtype).view(f"u{limits.bits // 8}") + 1), 1),
        None: (np.nan, 1),
    }[error]
    # The first is large enough for several threads. NumPy calls the loop twice for the second.
    for shape in (23_001, 3, 3), (2, 1, 601, 3, 3):
        for item, strided in (0, False), (-1, False), (-1, True):
            a, b = np.zeros(shape, dtype), np.zeros(shape[-3:], dtype)
            if error == "signalling":
                a.real.view(values[0].dtype).reshape(-1, 3, 3)[item, -1, 0] = values[0]
            else:
                a.reshape(-1, 3, 3)[item, -1, 0] = values[0]
            b[item, 0, -1] = values[1]
            out = np.zeros((*shape, 2), dtype)[..., 0] if strided else None
            for modes in {"all": "call"}, {"all": "call", "under": "ignore"}:
                expected, numbers = reports(a, b, out, **modes)
                if strided:
                    out[...] = 7
                with accelerate():
                    seen, result = reports(a, b, out, **modes)
                assert seen == expected
                assert expected or error is None or modes.get("under")
                np.testing.assert_array_equal(result, numbers)


def test_an_overflow_warns_raises_or_is_ignored_as_errstate_says():
    x = np.full((40, 40), 300, np.float16)
    with accelerate():
        with pytest.warns(RuntimeWarning, match="overflow encountered in matmul"):
            x @ x
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            x @ x
        with np.errstate(all="ignore"):
            result, taken, _ = counted(np.matmul, x, x)
        assert taken and np.isinf(result).all()
        with np.errstate(all="raise"):
            assert counted(np.matmul, x / 300, x)[1]


def test_other_threads_multiply_while_blocks_begin_and_end(rng):
    a = numbers(rng, (70, 70), "i")
    expected, results, done = a @ a, [], threading.Event()

    def work():
        while not done.is_set():
            results.extend(np.array_equal(x, expected) for x in (a @ a, a.dot(a)))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    taken = 0
    try:
        while len(results) < 300 or taken < 30:
            with accelerate():
                taken += counted(done.wait, 0.001)[1]
            done.wait(0.0001)
    finally:
        done.set()
    for thread in threads:
        thread.join()
    assert all(results) and not is_active()


@in_new_process(MALLOC_MMAP_THRESHOLD_="65536", MALLOC_ARENA_MAX="1", OMP_NUM_THREADS="2")
def test_ctrl_c_a_fork_and_a_failed_allocation():
    for dtype in ("i", "?"):
        # NumPy calls the loop once for each index of the first axis.
        a = np.broadcast_to(np.zeros((3000, 1, 1, 1), dtype), (3000, 2, 32, 2**32))
        with ctrl_c_stops(), accelerate():
            a @ np.broadcast_to(np.zeros((2, 1, 1), dtype), (2, 2**32, 32))
        row = np.broadcast_to(np.zeros(1, dtype), (32, 2**32))
        with ctrl_c_stops(), accelerate():
            row.dot(row.T)
        assert not is_active()

    with accelerate():
        large = np.ones((400, 400), np.int32)
        assert (large @ large == 400).all()  # This starts our threads.
        if hasattr(os, "fork"):
            assert in_a_fork(lambda: is_active() and (large @ large == 400).all()) == 0

        if sys.platform == "linux":
            # Strided, so that we need a workspace of several megabytes. NumPy needs none.
            a, b = np.full((2000, 800), 2**60 + 1)[:, ::2], np.ones((400, 200), int)
            out = np.zeros((2000, 400), int)[:, ::2]
            assert explain(a, b, out=out).workspace_bytes > 2**21
            with tallied() as rows, no_more_memory():
                np.matmul(a, b, out)
            assert "no memory" in rows[0].why_left and (out == 400).all()


def test_a_block_that_cannot_load_torch_is_not_left_open(monkeypatch):
    monkeypatch.setitem(sys.modules, "tiers.torch.halves", None)
    with pytest.raises(ImportError), accelerate(torch=True):
        pass
    assert not is_active()


NUMPYS_TESTS = """
import pickle, sys
import pytest
from tiers.interop.accelerate import accelerate, hooks
from tiers.interop.accelerate.tally import Tally

class CountsAfresh:  # After many quick calls a tally takes samples, and may miss a rare function.
    def pytest_runtest_setup(self):
        hooks.use_tally(tally)

tally = Tally()
hooks.take_all()
with accelerate():
    status = pytest.main(plugins=[CountsAfresh()])
with open("tally", "wb") as file:
    pickle.dump(tally.read(), file)
sys.exit(status)
"""


@pytest.mark.slow
def test_numpys_own_tests_pass(tmp_path):
    """They are read from the installed NumPy. The rule would leave all their products to it."""
    files = [f"numpy._core.tests.test_{x}" for x in ("multiarray", "ufunc", "einsum", "numeric")]
    files += ["numpy.linalg.tests.test_linalg", "numpy.lib.tests.test_function_base"]
    names = "(matmul or dot or inner or einsum or matvec or vecmat or TestCov) "
    names += "and not huge and not ufunc_at"
    command = ["-c", NUMPYS_TESTS, "-q", "-p", "no:cacheprovider", "--assert=plain", "-k", names]
    done = subprocess.run(
        [sys.executable, *command, "--pyargs", *files], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    rows = pickle.loads((tmp_path / "tally").read_bytes())
    taken = {row.function for row in rows if not row.why_left}
    names = {"matmul", "dot", "inner", "einsum", "vecdot", "matvec", "vecmat"}
    assert taken >= {x for x in names if hasattr(np, x)}
