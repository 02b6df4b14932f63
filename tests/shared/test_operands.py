"""Operands may be anything that NumPy reads, with any strides."""

import array

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from shared.support import (
    DTYPES,
    assert_same,
    is_slow,
    ones,
    product,
    real,
    shapes,
    takes,
    whole,
    wide,
)
from tiers import gemm


def column_major(x):
    return np.asfortranarray(x)


def backwards(x):
    return np.flip(np.flip(x).copy())


def spaced(x):
    return np.repeat(np.repeat(x, 3, -1), 2, -2)[..., ::2, ::3]


def unaligned(x):
    moved = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, np.uint8), offset=1)
    moved[...] = x
    return moved


def field_of_records(x):
    """The strides are no multiple of the item's size."""
    records = np.zeros(x.shape, [("x", x.dtype), ("pad", "u1")])
    records["x"] = x
    return records["x"]


def odd_row_stride(x):
    """Each row is contiguous, but only the first is aligned."""
    rows = np.zeros(x.shape[:-1], [("x", x.dtype, x.shape[-1:]), ("pad", "u1")])
    rows["x"] = x
    return rows["x"]


def byte_swapped(x):
    return x.astype(x.dtype.newbyteorder())


def wild_unit_strides(x):
    """NumPy leaves any stride on an axis of size 1."""
    strides = [s if size > 1 else -12345 for size, s in zip(x.shape, x.strides, strict=True)]
    return as_strided(x.copy(), strides=strides)


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def repeated_rows(x):
    return np.broadcast_to(x[..., :1, :], x.shape)


def repeated_columns(x):
    return np.broadcast_to(x[..., :1], x.shape)


def sliding_window(x):
    return as_strided(x.ravel(), x.shape, (x.itemsize,) * x.ndim)


WRITABLE = [
    *(column_major, backwards, spaced, unaligned, field_of_records, odd_row_stride),
    *(byte_swapped, wild_unit_strides),
]
READABLE = [*WRITABLE, read_only, repeated_rows, repeated_columns, sliding_window]


def cases(tier, rng):
    """Every dtype on one shape, and one dtype on every shape."""
    # A stride knows only an item's size and its parts, so a slow tier gets one dtype of each.
    among = ("int8", "bfloat16", "int64", "complex64") if is_slow(tier) else DTYPES
    pairs = [(dtype, ((7, 3), (3, 19))) for dtype in among if takes(tier, dtype)]
    for dtype, (a_shape, b_shape) in pairs + [(real(tier), pair) for pair in shapes(tier)]:
        yield whole(rng, a_shape, dtype), whole(rng, b_shape, dtype)


@pytest.mark.parametrize("layout", READABLE)
def test_inputs_may_have_any_strides(tier, layout, rng):
    for a, b in cases(tier, rng):
        a_view, b_view, expected = layout(a), layout(b), product(a, b)
        assert_same(gemm(a_view, b, tier=tier), product(a_view, b))
        assert_same(gemm(a, b_view, tier=tier), product(a, b_view))
        c = layout(whole(rng, expected.shape, a.dtype))
        bias = layout(whole(rng, (1, expected.shape[-1]), a.dtype))[0]
        zeros = np.zeros_like(a)
        assert_same(gemm(zeros, b, c, bias=bias, tier=tier), (wide(c) + wide(bias)).astype(a.dtype))


@pytest.mark.parametrize("layout", WRITABLE)
def test_out_may_have_any_strides(tier, layout, rng):
    for a, b in cases(tier, rng):
        expected = product(a, b)
        out = layout(np.full_like(expected, 77))
        assert gemm(a, b, out=out, tier=tier) is out
        assert_same(out.astype(a.dtype), expected)
        out = layout(np.ones_like(expected))
        gemm(a, b, out, beta=2, out=out, tier=tier)
        with_two = product(
            np.concatenate([a, np.ones_like(a[..., :1])], -1),
            np.concatenate([b, np.full_like(b[..., :1, :], 2)], -2),
        )
        assert_same(out.astype(a.dtype), with_two)


@pytest.mark.takes("complex64")
def test_the_parts_of_a_complex_array_are_operands(tier, rng):
    z = whole(rng, (9, 9), "complex64")
    assert_same(gemm(z.real, z.imag, tier=tier), product(z.real, z.imag))


@pytest.mark.takes("float64")
def test_host_operands_go_through_asarray(tier, tmp_path):
    class Tensor:
        def __array__(self, dtype=None, copy=None):
            return np.array([[1.0, 2.0], [3.0, 4.0]])

    class Subclass(np.ndarray):
        pass

    values = np.asarray(Tensor())
    np.save(tmp_path / "x.npy", values)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    matrix = values.view(np.matrix)
    for x in (values.tolist(), Tensor(), mapped, matrix, values.view(Subclass), memoryview(values)):
        assert_same(gemm(x, x, x, tier=tier), [[8.0, 12.0], [18.0, 26.0]])
    assert_same(gemm(array.array("d", [1, 2]), (3.0, 4.0), tier=tier), 11.0)


def test_out_may_be_a_memmap(tier, tmp_path):
    dtype = real(tier)
    out = np.memmap(tmp_path / "out", dtype, "w+", shape=(2, 4))
    assert gemm(ones(2, 3, dtype=dtype), ones(3, 4, dtype=dtype), out=out, tier=tier) is out
    assert_same(np.asarray(out), np.full((2, 4), 3, dtype))


def test_a_fresh_result_is_c_ordered_and_its_own(tier):
    a = ones(3, 5, 5, dtype=real(tier)).T.copy().T
    result = gemm(a, a, a, alpha=0, tier=tier)
    assert result.flags.c_contiguous
    assert result.flags.writeable
    assert not np.shares_memory(result, a)


@pytest.mark.takes("int64")
def test_long_is_one_dtype_with_the_other_c_type_of_its_size(tier):
    twin = np.longlong if np.dtype("l").itemsize == 8 else np.intc
    assert_same(gemm(np.ones(3, "l"), np.ones(3, twin), tier=tier), twin(3))
