"""`matmul` against `numpy.matmul`: values, dtypes, shapes and kinds of error."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes
from shared.support import DTYPES, assert_same, ones

from tiers import UnsupportedError, matmul
from tiers.core.rules import as_dtype
from tiers.testing.cases import random_matrix

NAMES = ("bool", *DTYPES)
dtypes = st.sampled_from([*map(as_dtype, NAMES), np.dtype(">f4"), np.dtype(">i2")])
sound_shapes = mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=4)


def numbers(rng, shape, dtype):
    if dtype == np.bool_:
        return np.asarray(rng.random(shape) < 0.3)
    return np.asarray(random_matrix(rng, shape, as_dtype(dtype).name, "whole"), as_dtype(dtype))


def assert_like_numpy(a, b, out=None, **options):
    ours, before = (out.copy() if isinstance(out, np.ndarray) else out for _ in range(2))
    try:
        expected = np.matmul(a, b, out=out, **options)
    except (TypeError, ValueError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
            matmul(a, b, ours, **options)
        assert np.array_equal(ours, before)
        return
    result = matmul(a, b, ours, **options)
    assert not isinstance(out, np.ndarray) or result is ours
    assert type(result) is type(expected)
    assert result.dtype.type is expected.dtype.type
    assert_same(np.asarray(result), expected)
    if options.get("order") in ("C", "F", "A"):
        assert result.flags.c_contiguous == expected.flags.c_contiguous
        assert result.flags.f_contiguous == expected.flags.f_contiguous


def test_every_pair_of_dtypes(rng):
    for a, b in itertools.product(map(as_dtype, NAMES), repeat=2):
        assert_like_numpy(numbers(rng, (3, 4), a), numbers(rng, (4, 2), b))
        assert_like_numpy(numbers(rng, (4,), a), numbers(rng, (4,), b))


def test_every_dtype_into_every_out_and_dtype(rng):
    for source, target in itertools.product(map(as_dtype, NAMES), repeat=2):
        a, b = numbers(rng, (3, 4), source), numbers(rng, (4, 2), source)
        assert_like_numpy(a, b, np.ones((3, 2), target))
        assert_like_numpy(a, b, dtype=target)


@settings(max_examples=300)
@given(sound_shapes, dtypes, dtypes, st.none() | dtypes, st.none() | dtypes)
def test_sound_shapes_with_any_dtypes(shapes, a_type, b_type, dtype, out_type):
    rng, (a_shape, b_shape) = np.random.default_rng(0), shapes.input_shapes
    out = None if out_type is None else np.ones(shapes.result_shape, out_type)
    dtype = dtype if dtype is None else dtype.name
    a, b = numbers(rng, a_shape, a_type), numbers(rng, b_shape, b_type)
    assert_like_numpy(a, b, out, dtype=None if dtype is None else as_dtype(dtype))


@settings(max_examples=200)
@given(*[array_shapes(min_dims=0, min_side=0, max_side=2)] * 2)
def test_any_shapes(a, b):
    assert_like_numpy(np.ones(a), np.ones(b))


def shapes_of(ranks, sizes):
    return [shape for rank in ranks for shape in itertools.product(sizes, repeat=rank)]


def test_every_small_shape_of_out(rng):
    """out may repeat the result, or lack an axis of size 1, but not stretch a matrix."""
    for a, b in itertools.product(shapes_of((1, 2, 3), (1, 2)), repeat=2):
        x, y = numbers(rng, a, "f4"), numbers(rng, b, "f4")
        for shape in shapes_of(range(5), (1, 2)):
            assert_like_numpy(x, y, np.ones(shape, "f4"))


def test_an_ellipsis_for_out_keeps_one_number_an_array():
    result = matmul(ones(3), ones(3), out=...)
    assert type(result) is np.ndarray
    assert_same(result, np.float32(3))
    assert_same(matmul(ones(2, 3), ones(3), out=...), np.float32([3, 3]))


def test_every_way_to_name_a_dtype():
    names = [np.dtypes.Float32DType, np.dtypes.LongLongDType, float, complex, bool, "q", ">f4"]
    for name in [*names, np.float16, np.dtype("f8"), "no such"]:
        assert_like_numpy(ones(2, 3, dtype="int8"), ones(3, dtype="int8"), dtype=name)
    for signature in ["dd->d", "ff->d", ("f", "f", "f"), (None, None, np.float64), "dd"]:
        assert_like_numpy(ones(2, 3), ones(3), signature=signature)
    assert_like_numpy(ones(2, 3), ones(3), signature="dd->d", dtype="d")


def test_long_long_stays_long_long():
    for a, b in itertools.product("lqLQb", repeat=2):
        for rows in [(), (2,)]:
            assert_like_numpy(np.ones((*rows, 3), a), np.ones(3, b))
            assert_like_numpy(np.ones((*rows, 3), a), np.ones(3, b), subok=True)


@pytest.mark.parametrize("casting", ["no", "equiv", "safe", "same_kind", "unsafe", "loose"])
def test_casting(casting, rng):
    for a, dtype, out in itertools.product(("f4", ">f4", "i2"), *[(None, "f4", "f8", "i4")] * 2):
        x, y = numbers(rng, (2, 3), a), numbers(rng, (3, 2), "f4")
        assert_like_numpy(x, y, out and np.ones((2, 2), out), dtype=dtype, casting=casting)


@pytest.mark.parametrize("order", ["C", "F", "A", "K", None, "Z", 1])
def test_order(order):
    for a, b in itertools.product((ones(3, 3), ones(3, 3).T), repeat=2):
        assert_like_numpy(a, b, order=order)


def test_axes(rng):
    cube, vector = numbers(rng, (3, 3, 3), "f4"), numbers(rng, (3,), "f4")
    choices = [(0, 1), (-1, 0), (1, 1), (0, 3), (0,), 1, ()]
    for a, b in itertools.product((cube, vector), repeat=2):
        for axes in itertools.product(choices, repeat=3):
            assert_like_numpy(a, b, axes=list(axes))
    assert_like_numpy(vector, vector, axes=[0, 0])
    assert_like_numpy(cube, cube, axes=((0, 1),) * 3)
    assert_like_numpy(cube, cube, np.ones_like(cube), axes=[(0, 1), (2, 0), (1, 0)])


@pytest.mark.parametrize("options", [{"axis": 0}, {"keepdims": True}, {"where": True}])
def test_the_keywords_that_numpy_refuses(options):
    assert_like_numpy(ones(2, 2), ones(2, 2), **options)


def test_integers_wrap_before_they_reach_a_wider_out():
    a = np.int8([[100]])
    assert_same(matmul(a, a, np.zeros((1, 1), np.int32)), np.int32([[16]]))
    assert_same(matmul(a, a, dtype="int32"), np.int32([[10000]]))


def test_full_range_integers(rng):
    for a, b in [("int8", "uint8"), ("uint32", "int16"), ("uint64", "uint8"), ("int64", "int64")]:
        assert_like_numpy(random_matrix(rng, (5, 40), a), random_matrix(rng, (40, 7), b))


def test_dtype_rounds_the_operands_first():
    assert_like_numpy(np.array([1 + 2**-30, -1]), np.ones(2), dtype=np.float32)


@pytest.mark.parametrize("k", [256, 65536])
def test_a_count_of_true_pairs_never_wraps(k):
    assert matmul(np.ones(k, bool), np.ones(k, bool)) is np.True_


def test_lists_tuples_and_overlaps():
    assert_like_numpy([[1, 2], [3, 4]], (0.5, 1))
    x = np.arange(9.0).reshape(3, 3)
    expected = x @ x
    assert matmul(x, x, out=(x,)) is x
    assert_same(x, expected)
    assert_same(matmul(x, x, out=(None,)), expected @ expected)


@pytest.mark.parametrize("dtype", [object, "G", "U1", "m8[s]"])
def test_other_dtypes_are_refused(dtype):
    x = np.ones((2, 2)).astype(dtype)
    for call in (lambda: matmul(x, x), lambda: matmul(ones(2), ones(2), dtype=dtype)):
        with pytest.raises(TypeError):
            call()


def test_bad_operands_and_outs():
    with pytest.raises(TypeError, match="masked"):
        matmul(np.ma.masked_array(ones(2)), ones(2))
    with pytest.raises(TypeError, match="out must be an array"):
        matmul(ones(2, 2), ones(2), [0.0, 0.0])
    for dtype in ("f4", "f8"):
        with pytest.raises(ValueError, match="read-only"):
            matmul(ones(2, 2), ones(2), np.frombuffer(bytes(16), dtype, 2))


@pytest.mark.parametrize("b", ["int32", "int8"])
@pytest.mark.parametrize("out", [None, "int32"])
def test_a_named_tier_runs_or_refuses(b, out):
    out = out and np.zeros(2, out)
    with pytest.raises(UnsupportedError):
        matmul(ones(2, 2, dtype="int32"), ones(2, dtype=b), out, tier="blas")
