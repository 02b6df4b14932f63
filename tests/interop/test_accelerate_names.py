"""What `accelerate` reaches besides `matmul`, and how it is counted."""

import inspect
import mmap
import pickle
import traceback
import weakref
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy import dot, einsum, inner, tensordot, vecdot
from shared.support import assert_same

from interop.support import counted, numbers, tallied
from tiers import accelerate
from tiers.interop.accelerate.tally import Row, report

SQUARE = np.arange(6400).reshape(80, 80) % 7
LAYOUTS = [np.asarray, np.asfortranarray, np.flip, lambda x: x.repeat(2, -1)[..., ::2]]
SHAPES = {
    "dot": [
        ((25_000,), (25_000,)),
        ((150, 160), (160,)),
        ((160,), (160, 150)),
        ((2000, 4), (4, 3)),
        ((3, 20, 30), (30, 17)),
        ((30,), (9, 30, 90)),
        ((2, 3, 7, 30), (4, 1, 30, 9)),
    ],
    "inner": [((2000, 4), (3, 4)), ((160,), (150, 160)), ((6, 7, 30), (4, 9, 30))],
    "vecdot": [((5000, 3), (5000, 3)), ((2, 1, 5000, 4), (3, 1, 4)), ((25_000,), (25_000,))],
    "matvec": [((2000, 3, 4), (2000, 4)), ((20, 30), (2, 200, 30)), ((150, 160), (160,))],
    "vecmat": [((2000, 4), (2000, 4, 3)), ((2, 200, 30), (30, 20)), ((160,), (160, 150))],
}
NAMES = [name for name in SHAPES if hasattr(np, name)]


def taken_as_numpy_gives(function, *arguments, **options):
    """Compare the result with NumPy's own, and tell whether we took the call."""
    expected = function(*arguments, **options)
    with accelerate():
        result, taken, _ = counted(function, *arguments, **options)
    assert type(result) is type(expected)
    result, expected = np.asarray(result), np.asarray(expected)
    assert (result.dtype.str, result.dtype.num) == (expected.dtype.str, expected.dtype.num)
    assert result.strides == expected.strides
    assert_same(result, expected)
    return taken > 0


@pytest.mark.parametrize("dtype", "?bHiLqefdFD")
@pytest.mark.parametrize("name", NAMES)
def test_results_are_numpys_in_value_dtype_and_layout(name, dtype, rng):
    taken = 0
    for shapes in SHAPES[name]:
        operands = [numbers(rng, shape, dtype) for shape in shapes]
        for layout in LAYOUTS:
            taken += taken_as_numpy_gives(getattr(np, name), *map(layout, operands))
    assert taken >= 2


@pytest.mark.parametrize(
    "function",
    [
        dot,
        inner,
        tensordot,
        np.ndarray.dot,
        lambda _, b, bound=SQUARE.dot: bound(b),
        lambda a, b: vecdot(a.repeat(9, 0), b[0]),
        lambda a, b: np.linalg.multi_dot([a, b, a]),
        lambda *_: np.cov(np.tile([1, -1], (30, 40)), dtype=np.float16),
        lambda a, b: pd.DataFrame(a).dot(pd.DataFrame(b)),
        lambda a, b: pd.DataFrame(a) @ b,
        partial(einsum, "ij,jk->ik"),
        lambda a, b: einsum("ij,jk", a.view(np.ma.MaskedArray), memoryview(b)),
        partial(einsum, "ij,jk->ik", optimize=True),
        lambda a, b: einsum(a, [0, 1], b, [2, 1], [2, 0], order="F"),
    ],
)
def test_names_imported_before_and_what_is_built_on_them_are_reached(function):
    a = SQUARE.repeat(2, 0).repeat(2, 1) if function is tensordot else SQUARE
    assert taken_as_numpy_gives(function, a, a)
    assert counted(function, a, a)[1:] == (0, 0)


@pytest.mark.parametrize("function", [np.matmul, dot, np.ndarray.dot, partial(einsum, "ij,jk")])
def test_no_reference_is_kept(function):
    for a in SQUARE, np.eye(3):
        with accelerate(), tallied():
            result = weakref.ref(function(a, a))
            operand = weakref.ref(b := a.copy())
            function(b, b)
        del b
        assert result() is None and operand() is None


def test_numpys_objects_stay_the_same():
    def seen():
        return [(x, x.__doc__, pickle.dumps(x)) for x in (np.dot, np.ndarray.dot, np.einsum)]

    before = seen()
    with accelerate():
        assert seen() == before


@pytest.mark.parametrize("dtypes", ["bH", "?b", "lq", "ql", "Be", (">i4", "i4"), (">i2", ">i2")])
def test_dot_casts_as_numpy_does(dtypes, rng):
    a, b = (rng.integers(0, 3, (50, 50)).astype(x) for x in dtypes)
    unaligned = np.frombuffer(b"." + b.tobytes(), b.dtype, offset=1).reshape(b.shape)
    assert taken_as_numpy_gives(dot, a, b) and taken_as_numpy_gives(inner, a, unaligned)


class Marked(np.ndarray):
    __array_priority__ = 20

    def __array_finalize__(self, parent):
        self.parent = type(parent)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_dot_gives_the_subclass_that_numpy_would():
    a = SQUARE.repeat(2, 0).repeat(2, 1)
    kinds = [a, a.view(np.matrix), a.view(Marked)]
    assert all(taken_as_numpy_gives(dot, x, y) for x in kinds for y in (*kinds, a[0]))
    with accelerate():
        assert dot(a, a.view(Marked)).parent is Marked


def test_dot_fills_an_out_even_if_it_is_an_operand():
    expected = SQUARE @ SQUARE
    with accelerate():
        for call in (
            lambda out: dot(SQUARE, SQUARE, out),
            lambda out: SQUARE.dot(SQUARE, out=out),
        ):
            result, taken, _ = counted(call, out := np.zeros_like(expected))
            assert result is out and taken
            assert_same(out, expected)
        a = SQUARE.copy()
        assert counted(dot, a, a, a)[1:] == (1, 0)
        assert_same(a, expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda: dot(SQUARE, SQUARE[1:]),
        lambda: inner(SQUARE, SQUARE[:, 1:]),
        lambda: SQUARE.dot(),
        lambda: SQUARE.dot(SQUARE, None, None),
        lambda: SQUARE.dot(SQUARE, None, out=None),
        lambda: SQUARE.dot(SQUARE, into=None),
        lambda: dot(SQUARE, SQUARE, out=[]),
        lambda: dot(SQUARE, SQUARE, out=SQUARE.astype(float)),
        lambda: dot(SQUARE, SQUARE, out=SQUARE.copy("F")),
        lambda: dot(SQUARE, SQUARE, out=SQUARE.flatten()),
        lambda: dot(SQUARE, SQUARE, out=SQUARE.astype(SQUARE.dtype.newbyteorder())),
        lambda: dot(SQUARE, SQUARE, out=np.broadcast_to(SQUARE.copy(), (80, 80))),
        lambda: dot(SQUARE, SQUARE.astype("U1")),
        lambda: einsum("ij,jk->iz", SQUARE, SQUARE),
        lambda: vecdot(SQUARE, SQUARE[:, 1:]),
    ],
)
def test_an_error_is_numpys_down_to_its_traceback(call):
    def error():
        with pytest.raises((TypeError, ValueError)) as caught:
            call()
        return traceback.format_exception(caught.value)

    expected = error()
    with accelerate(), tallied():
        assert error() == expected


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("dtype", "value"), [("e", 300), ("e", 1e-5), ("f", 1e30), ("D", 1e-200)])
def test_floating_point_errors_are_numpys(name, dtype, value):
    def errors():
        seen = []
        with np.errstate(all="call", call=lambda error, _: seen.append(error)):
            return seen, getattr(np, name)(a, b)

    shapes = SHAPES[name][3 if name == "dot" else 0]
    a, b = (np.full(shape, value, dtype) for shape in shapes)
    expected = errors()
    with accelerate():
        np.testing.assert_equal(errors(), expected)


def test_the_tally_names_the_callers_line_and_counts_each_call_once():
    frame, small = pd.DataFrame(SQUARE), np.eye(3)
    with accelerate(), tallied() as rows:
        first = inspect.currentframe().f_lineno + 1
        for _ in range(3):
            np.matmul(frame, frame)  # pandas turns this into np.dot.
            einsum("ij,jk", small, small), small.dot([1, 2, 3])
    assert [(row.place, row.function, row.operands, row.calls) for row in rows] == [
        (f"{__file__}:{first + 1}", "dot", "int64[80,80] int64[80,80]", 3),
        (f"{__file__}:{first + 2}", "einsum", "ij,jk float64[3,3] float64[3,3]", 3),
        (f"{__file__}:{first + 2}", "dot", "float64[3,3] list", 3),
    ]
    assert [row.why_left[:9] for row in rows] == ["", "too small", "not array"]


def test_the_tally_counts_more_lines_than_it_has_rows():
    with accelerate(), tallied(mmap.mmap(-1, 10_000)) as rows:
        code = compile("x @ x", "", "eval")
        for i in range(100):
            eval(code.replace(co_filename=f"cell {i}"), {"x": SQUARE[0]})
    assert sum(row.calls for row in rows) == 100 and rows[0].place == "elsewhere"


def test_many_tiny_calls_are_sampled_fairly():
    x = np.eye(2)
    with accelerate(), tallied() as rows:
        for _ in range(20_000):
            x.dot(x), x @ x
    assert [row.calls for row in rows] == pytest.approx([20_000, 20_000], rel=0.01)


def test_the_report_lists_the_slowest_and_adds_up_the_rest():
    rows = [
        Row(f"a.py:{i}", "dot", "", "int8", f"int8[{i}]", 1000, i / 1000, 7) for i in range(1, 14)
    ]
    rows.append(Row("a.py:12", "dot", "", "int8", "int8[5]", 1, 0.002, 8))
    title, taken, _, *lines = report(rows, 1.0).splitlines()
    assert title.endswith("ran for 1.00 s, with 93.00 ms in products, summed over 2 processes.")
    assert taken == "Taken: 13,001 in 93.00 ms."
    assert lines[0].split() == ["1,001", "14.00", "ms", "a.py:12", "dot", "int8[12]"]
    assert lines[10].split() == ["3,000", "6.00", "ms", "the", "rest"]
