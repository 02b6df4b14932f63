"""`dot`, `tensordot` and `einsum` against NumPy's. Small whole numbers make every order exact."""

import itertools
import tracemalloc

import numpy as np
import opt_einsum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shared.support import DTYPES, assert_same

import tiers
from tiers.core.rules import as_dtype
from tiers.interop import contractions

NAMES = [name for name in ("bool", *DTYPES) if name != "bfloat16"]


def numbers(rng, shape, dtype="float32"):
    """Return values of -1, 0 and 1, with the axes in any order, step and direction in memory."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 2, -1], len(shape))
    low = 0 if as_dtype(dtype).kind == "u" else -1
    x = rng.integers(low, 2, [shape[i] * abs(steps[i]) for i in order]).astype(as_dtype(dtype))
    return x.transpose(np.argsort(order))[(..., *(slice(None, None, s) for s in steps))]


def assert_like_numpy(name, *arguments, **options):
    try:
        expected = getattr(np, name)(*arguments, **options)
    except (TypeError, ValueError, IndexError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
            getattr(tiers, name)(*arguments, **options)
        return
    result = getattr(tiers, name)(*arguments, **options)
    assert type(result) is type(expected)
    assert_same(np.asarray(result), expected)
    assert name == "einsum" or result.flags.c_contiguous


def test_dot_of_every_rank(rng):
    shapes = [(), (3,), (1,), (2, 3), (3, 3), (0, 3), (3, 0), (4, 3, 3), (2, 1, 3, 2)]
    for a, b in itertools.product(shapes, repeat=2):
        assert_like_numpy("dot", numbers(rng, a), numbers(rng, b))
    assert_like_numpy("dot", [[1, 2]], (0.5, 2))
    assert_like_numpy("dot", 2, 3)


def test_every_pair_of_dtypes(rng):
    for a, b in itertools.product(NAMES, repeat=2):
        x, y = numbers(rng, (2, 3, 4), a), numbers(rng, (4, 3), b)
        assert_like_numpy("dot", x, y)
        assert_like_numpy("tensordot", x, y, 1)
        assert_like_numpy("einsum", "ijk,kj->i", x, y)


def test_bfloat16_stays_bfloat16(rng):
    x = numbers(rng, (3, 3), "bfloat16")
    expected = tiers.gemm(x, x)
    for result in (tiers.dot(x, x), tiers.tensordot(x, x, 1), tiers.einsum("ij,jk", x, x)):
        assert_same(result, expected)
    assert_same(tiers.einsum("ij,jk->i", x, x), expected.astype("f4").sum(1).astype(x.dtype))
    assert tiers.dot(x, x.astype(np.float16)).dtype == np.float32


def test_dot_into_out(rng):
    a, b = numbers(rng, (2, 3, 3)), numbers(rng, (4, 3, 2))
    out = np.empty((2, 3, 4, 2), np.float32)
    assert tiers.dot(a, b, out) is out
    assert_same(out, np.dot(a, b))
    square = a[0].copy()
    assert_same(tiers.dot(square, square, square), np.dot(a[0], a[0]))
    for wrong in (out[0], out.astype(float)):
        with pytest.raises(ValueError, match="out is"):
            tiers.dot(a, b, wrong)


def test_tensordot_over_every_choice_of_axes(rng):
    for count in range(4):
        for axes in itertools.product(itertools.permutations(range(-1, 2), count), repeat=2):
            a, b = numbers(rng, (3, 3, 3)), numbers(rng, (3, 3, 3))
            assert_like_numpy("tensordot", a, b, axes)
    for axes in (0, 1, 2, 3, 4, (0, 1), ([0], 2), ([0, 0], [0, 1]), ([0, 1], [0]), (3, 0), (0,)):
        assert_like_numpy("tensordot", a, b, axes)
        assert_like_numpy("tensordot", a[:2], b[:, :1], axes)


@settings(max_examples=200)
@given(st.data())
def test_any_einsum(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    sizes = dict(
        zip("abcdeF", rng.choice([0, 1, 2, 3, 4], 6, p=[0.02, 0.1, *[0.88 / 3] * 3]), strict=True)
    )
    terms = data.draw(st.lists(st.text("abcdeF", max_size=5), min_size=1, max_size=4))
    used = sorted(set("".join(terms)))
    result = data.draw(st.none() | st.permutations(used))
    subscripts = ",".join(terms)
    if result is not None:
        subscripts += "->" + "".join(x for x in result if rng.random() < 0.6)
    dtype = rng.choice(["float64", "int8", "bool", "complex64"])
    operands = []
    for term in terms:
        stretched = {x for x in sorted(set(term)) if rng.random() < 0.1}
        operands.append(numbers(rng, [1 if x in stretched else sizes[x] for x in term], dtype))
    assert_like_numpy("einsum", subscripts, *operands)


def test_the_other_forms_of_einsum(rng):
    a, b, c = numbers(rng, (2, 1, 3, 4)), numbers(rng, (5, 4, 3)), numbers(rng, (3, 3))
    assert_like_numpy("einsum", "...ij, ...jk -> ...ki", a, b)
    assert_like_numpy("einsum", "...ij,...jk,kl", a, b, c)
    assert_like_numpy("einsum", a, [..., 0, 1], b, [..., 1, 2], [..., 2, 0])
    assert_like_numpy("einsum", c, [27, 1], c, [1, 0])
    assert_like_numpy("einsum", "ij,jk", c.tolist(), c.astype(object))
    assert_like_numpy("einsum", "ij,jk", c, c, dtype="float64")
    assert_like_numpy("einsum", "ij,jk", c, c, dtype="int32")
    for optimize in (False, "greedy", ["einsum_path", (0, 2), (0, 1)], ["einsum_path", (0, 1, 2)]):
        assert_like_numpy("einsum", "ij,jk,kl", c, c, c, optimize=optimize)
    for wrong in ("ij,jk->iz", "ij,jk->ii", "ijk,jk", "ij", "ij,jk,kl", "ij,jk->i->k"):
        assert_like_numpy("einsum", wrong, c, c)
    assert_like_numpy("einsum", "ij,jk", c, b[0])
    assert_like_numpy("einsum", "nij,nij->n", b, b[::-1])


def test_gates_on_long_complex_rows(rng):
    state, gate = numbers(rng, (4, 2, 3, 2, 64), "complex64"), numbers(rng, (2,) * 4, "complex64")
    assert_like_numpy("einsum", "xiyjz,klij->xkylz", state, gate)
    assert_like_numpy("tensordot", gate[0, 0], np.ones((3, 2, 256), "complex64"), (1, 1))


def test_einsum_into_out(rng):
    a, b = numbers(rng, (3, 4, 5), "int8") * np.int8(100), numbers(rng, (5, 4), "int8")
    for subscripts in ("ijk,kl->lij", "ijk,kj->ijk"):
        shape = np.einsum(subscripts, a, b).shape
        for dtype in ("int8", "int32"):
            out = numbers(rng, shape, dtype)
            assert tiers.einsum(subscripts, a, b, out=out) is out
            assert_same(out, np.einsum(subscripts, a, b, out=np.empty(shape, dtype)))
    square = numbers(rng, (4, 4))
    expected = square.T @ square
    assert_same(tiers.einsum("ki,kj", square, square, out=square), expected)
    with pytest.raises(TypeError, match="cannot hold"):
        tiers.einsum("ij,jk", square, square, out=np.empty((4, 4), int))
    with pytest.raises(ValueError, match="out has shape"):
        tiers.einsum("ij,jk", square, square, out=square[0])


@pytest.mark.parametrize(
    ("subscripts", "a", "b"),
    [
        ("bqhd,bkhd->bhqk", (2, 40, 3, 8), (2, 50, 3, 8)),
        ("ijk,jl->ikl", (6, 50, 40), (50, 7)),
        ("abij,ijc->cab", (6, 7, 8, 9), (8, 9, 5)),
        ("ji,jk->ki", (9, 8), (9, 7)),
    ],
)
def test_axes_that_strides_can_express_are_not_copied(subscripts, a, b, monkeypatch):
    a, b, calls = np.ones(a), np.ones(b), []
    monkeypatch.setattr(contractions, "product", lambda *arguments: calls.append(arguments))
    result = tiers.einsum(subscripts, a, b)
    ((x, y, _, out, _),) = calls
    assert np.shares_memory(out, result)
    assert all(np.shares_memory(z, a) or np.shares_memory(z, b) for z in (x, y))


def test_tensordot_over_a_middle_axis_takes_no_copy():
    a, b = np.ones((40, 500, 100)), np.ones((500, 2))
    tracemalloc.start()
    result = tiers.tensordot(a, b, (1, 0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 4
    assert_same(result, np.full((40, 100, 2), 500.0))


def test_opt_einsum_takes_us_as_its_backend(rng, monkeypatch):
    a, b, c = numbers(rng, (2, 3, 4)), numbers(rng, (2, 4, 5)), numbers(rng, (5, 6))
    expected, calls, product = np.einsum("bij,bjk,kl->lib", a, b, c), [], contractions.product
    monkeypatch.setattr(contractions, "product", lambda *x: calls.append(product(*x)))
    for out in (None, np.empty_like(expected)):
        result = opt_einsum.contract("bij,bjk,kl->lib", a, b, c, out=out, backend="tiers")
        assert_same(result, expected)
    assert len(calls) == 4
    expression = opt_einsum.contract_expression("bij,bjk,kl->lib", a.shape, b, c, constants=[1, 2])
    assert_same(expression(a, backend="tiers"), expected)
