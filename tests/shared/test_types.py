"""Which dtype comes out, what it is summed in, and that integers are exact."""

import itertools

import numpy as np
import pytest

from shared.support import (
    DTYPES,
    INTEGERS,
    REALS,
    assert_same,
    bare_name,
    dtypes,
    is_slow,
    narrow,
    ones,
    peak_bytes,
    product,
    real,
    shapes,
    slow_if,
    takes,
    tiers_of,
    whole,
    wide,
)
from tiers import explain, gemm, infer_dtype
from tiers.core.rules import as_dtype
from tiers.testing.cases import random_matrix
from tiers.testing.reference import expect

WITH_BOOL = ("bool", *DTYPES)


def kind(name):
    return 0 if name in (*INTEGERS, "bool") else 1 if name in REALS else 2


def test_infer_dtype_on_every_combination():
    for a, b in itertools.product(WITH_BOOL, repeat=2):
        if a == b != "bool":
            assert infer_dtype(a, b) == as_dtype(a)
        else:
            with pytest.raises(TypeError, match=f"a is {a} and b is {b}.*out_dtype"):
                infer_dtype(a, b)
        for out in WITH_BOOL:
            if out != "bool" and kind(out) >= max(kind(a), kind(b)):
                assert infer_dtype(a, b, out) == as_dtype(out)
            else:
                with pytest.raises(TypeError, match=out):
                    infer_dtype(a, b, out)


def test_dtypes_may_be_spelled_as_numpy_spells_them():
    assert infer_dtype(float, ">f8") == np.float64
    assert infer_dtype(np.int8, "i1", int) == np.int_
    assert infer_dtype(as_dtype("bfloat16").type, "bfloat16") == as_dtype("bfloat16")
    assert gemm(ones(2), ones(2), out_dtype=complex).dtype == np.complex128


@pytest.mark.takes("int8", "bool", out_dtype="float64")
def test_every_dtype_converts_to_every_result(tier, rng):
    """Each source type meets each result type, as a, as b, as c and as bias."""
    pairs = [(x, out) for x in WITH_BOOL for out in DTYPES if kind(x) <= kind(out)]
    # A GPU compiles a kernel for each combination.
    for source, out in pairs[::23] if bare_name(tier).startswith("cu") else pairs:
        x = random_matrix(rng, (3, 3), "int8" if source == "bool" else source, "whole")
        x, y = x > 0 if source == "bool" else x, whole(rng, (3, 3), "int8")
        for a, b in ((x, y), (y, x)):
            expected = narrow(wide(a) @ wide(b) + wide(x) + wide(x[0]), out)
            assert_same(gemm(a, b, x, bias=x[0], out_dtype=out, tier=tier), expected, source)


@pytest.mark.takes("uint8", "int8", out_dtype="int32")
def test_eight_bit_products_never_saturate(tier):
    result = gemm(np.uint8([255, 255]), np.int8([127, 127]), out_dtype="int32", tier=tier)
    assert_same(result, np.int32(64770))


@pytest.mark.takes("int8")
def test_integers_wrap_unless_the_result_is_wider(tier):
    a = np.int8([[100]])
    assert_same(gemm(a, a, tier=tier), np.int8([[16]]))
    assert_same(gemm(a, a, out_dtype="int32", tier=tier), np.int32([[10000]]))
    assert_same(gemm(a, a, out=np.zeros((1, 1), np.int32), tier=tier), np.int32([[10000]]))


@pytest.mark.takes("uint64")
def test_integers_never_pass_through_floats(tier):
    result = gemm(np.uint64([2**63 + 1]), np.uint64([3]), tier=tier)
    assert_same(result, np.uint64(9223372036854775811))


@pytest.mark.takes("uint8", "int8", out_dtype="int32")
def test_extreme_integers_are_exact_on_every_shape(tier):
    """Dot-product instructions saturate, or take one operand as unsigned, at just these values."""
    narrow_types = INTEGERS[:2] if is_slow(tier) else INTEGERS[:4]
    for a_type, b_type in itertools.product(narrow_types, repeat=2):
        a_limits, b_limits = np.iinfo(a_type), np.iinfo(b_type)
        for a_shape, b_shape in shapes(tier):
            a = np.full(a_shape, a_limits.min or a_limits.max, a_type)
            b = np.full(b_shape, b_limits.min or b_limits.max, b_type)
            a[..., 1::2, :], b[..., 1::2] = a_limits.max, b_limits.max
            for out in dtypes(tier, ("int32", "int64")):
                result = gemm(a, b, out_dtype=out, tier=tier)
                assert_same(result, product(a, b, out), f"{a_type} x {b_type}")


def test_random_numbers_are_right_on_every_shape(tier, rng):
    for dtype in dtypes(tier):
        for a_shape, b_shape in shapes(tier):
            a, b = random_matrix(rng, a_shape, dtype), random_matrix(rng, b_shape, dtype)
            assert expect(a, b, dtype).mismatch(gemm(a, b, tier=tier)) is None, (dtype, a_shape)


@pytest.mark.takes("int32")
def test_integer_scalars_and_addends_wrap_exactly(tier):
    for dtype in dtypes(tier, INTEGERS):
        limits = np.iinfo(dtype)
        a, c = np.full((3, 2), limits.max, dtype), np.full((3, 3), limits.max - 2, dtype)
        for alpha, beta in [(-1, 2**63 + 1), (2**70 + 3, -5), (2.0, np.float32(-3)), (2**32, 256)]:
            exact = int(alpha) * 2 * limits.max**2 + int(beta) * (limits.max - 2) - 7
            result = gemm(a, a.T, c, alpha=alpha, beta=beta, bias=[-7] * 3, tier=tier)
            assert_same(result, np.full((3, 3), exact % 2**64, np.uint64).astype(dtype))


@pytest.mark.parametrize("c", [2, 2.0, np.float64(2), np.float32(2), np.int8(2)])
def test_a_whole_float_counts_as_an_integer(c):
    assert_same(gemm(np.int32([3]), np.int32([4]), c, alpha=c), np.int32(26))


@pytest.mark.takes("bfloat16")
def test_sixteen_bit_floats_add_up_in_float32(tier):
    # Summed in their own type, ones would stop at 256 and at 2048.
    for dtype, k in [("bfloat16", 1024), ("float16", 4096)]:
        result = gemm(ones(4, k, dtype=dtype), ones(k, 4, dtype=dtype), tier=tier)
        assert_same(result, np.full((4, 4), k, as_dtype(dtype)))


@pytest.mark.takes("float16")
def test_float16_overflows_only_in_its_result(tier):
    a, b = np.float16([[60000, 60000, -60000]]), np.float16([[2], [1], [2]])
    assert_same(gemm(a, b, tier=tier), np.float16([[60000]]))
    assert_same(gemm(a[:, :2], b[:2], alpha=0.25, tier=tier), np.float16([[45000]]))
    assert_same(gemm(a[:, :2], b[:2], activation="relu6", tier=tier), np.float16([[6]]))
    assert_same(gemm(a[:, :2], b[:2], tier=tier), np.float16([[np.inf]]))


@pytest.mark.takes("float16")
def test_results_are_rounded_once_after_the_epilogue(tier):
    """The product, c and the bias each add less than half a step, and together more."""
    for dtype in dtypes(tier, ("float16", "bfloat16")):
        big = {"float16": 2048, "bfloat16": 256}[dtype.name]
        for a_shape, b_shape in shapes(tier):
            a, b = np.zeros(a_shape, dtype), ones(*b_shape, dtype=dtype)
            a[..., 0] = 0.375
            a[..., -1] += big if a_shape[-1] > 1 else 0
            c, bias = 0.375 + (big if a_shape[-1] == 1 else 0), np.full(b_shape[-1], 0.375)
            result = gemm(a, b, c, bias=bias, tier=tier)
            assert_same(result, np.full(result.shape, big + 2, a.dtype))


@pytest.mark.takes("float64", out_dtype="bfloat16")
@pytest.mark.parametrize(("dtype", "step"), [("float16", 2**-10), ("bfloat16", 2**-7)])
def test_float64_sums_are_not_rounded_through_float32(tier, dtype, step):
    # Through float32 the first and last would become ties, and round to even.
    x = 1 + np.array([step / 2 + 2**-40, step / 2, 3 * step / 2, 3 * step / 2 - 2**-40])
    expected = np.array([1 + step, 1, 1 + 2 * step, 1 + step]).astype(as_dtype(dtype))
    assert_same(gemm([1.0], x[None], out_dtype=dtype, tier=tier), expected)


@pytest.mark.takes("float16")
def test_every_sixteen_bit_float_survives(tier):
    for dtype in dtypes(tier, ("float16", "bfloat16")):
        x = np.arange(0, 2**16, 127 if is_slow(tier) else 1).astype(np.uint16).view(dtype)
        with np.errstate(invalid="ignore"):
            assert_same(gemm(ones(1, dtype=dtype), x[None], tier=tier), x)
            assert_same(gemm(x[:, None], ones(1, dtype=dtype), tier=tier), x)


@pytest.mark.parametrize(
    ("a", "b", "out"),
    [
        ("float32", "float32", "float64"),
        ("float64", "float32", "float32"),
        ("int32", "float32", "float32"),
        ("float32", "float64", "complex64"),
    ],
)
@pytest.mark.takes("int32", "float32", out_dtype="float32")
def test_the_widest_type_does_the_sums(tier, a, b, out):
    # 4097 * 4097 needs 25 bits, one more than float32 has.
    x, y = np.array([4097, 4096], a), np.array([4097, -4098], b)
    assert_same(gemm(x, y, out_dtype=out, tier=tier), np.array(1, out))


def test_addends_and_scalars_never_change_the_result_type(tier):
    for dtype in dtypes(tier):
        a, c = ones(2, 3, dtype=dtype), np.ones((2, 2), "int64" if dtype.kind in "iu" else float)
        result = gemm(a, a.T, c, alpha=np.float64(2), beta=np.int64(3), bias=c[0], tier=tier)
        assert_same(result, np.full((2, 2), 10, dtype))


def test_scalars_convert_to_the_accumulator_and_no_further(tier):
    for dtype in dtypes(tier, REALS):
        eps = 2.0**-52 if dtype == np.float64 else 2.0**-23
        a = np.array([[2**12]], dtype)
        result = gemm(a, a, -(2.0**24), alpha=1 + eps, tier=tier)
        assert_same(result, np.array([[2**24 * eps]], dtype))


@pytest.mark.parametrize(
    "alpha", [2, 2.0, np.uint8(2), np.array(2.0), as_dtype("bfloat16").type(2)]
)
def test_any_number_may_be_alpha(alpha):
    assert_same(gemm(ones(3), ones(3), alpha=alpha), np.float32(6))


@pytest.mark.takes("complex64")
def test_alpha_and_beta_may_be_complex(tier, rng):
    for dtype in dtypes(tier, ("complex64", "complex128")):
        for a_shape, b_shape in shapes(tier):
            a, b = whole(rng, a_shape, dtype), whole(rng, b_shape, dtype)
            c = whole(rng, product(a, b).shape, dtype)
            for alpha, beta in [(2 - 1j, 1j), (1j, 1 + 3j)]:
                expected = narrow(alpha * (wide(a) @ wide(b)) + beta * wide(c), dtype)
                assert_same(gemm(a, b, c, alpha=alpha, beta=beta, tier=tier), expected)


@pytest.mark.parametrize("tier", tiers_of("naive", "blocked"))
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_long_sum_keeps_the_last_bits_of_its_terms(tier, dtype):
    k, term = 2**16, 1 + 2**-9  # One running sum would drop the 2**-9 from half of them.
    a, b = np.full((2, k), term, dtype), ones(k, 1, dtype=dtype)
    assert_same(gemm(a, b, tier=tier), np.full((2, 1), k * term, dtype))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_long_sum_takes_each_term_once_in_the_memory_that_explain_names(dtype, rng):
    a, b = whole(rng, (2, 3, 70_001), dtype), whole(rng, (70_001, 5), dtype)
    assert_same(gemm(a, b, tier="blocked"), product(a, b))
    a, b = a.astype("int8"), b.astype("int8")
    named = explain(a, b, out_dtype=dtype, tier="blocked").workspace_bytes
    assert peak_bytes(lambda: gemm(a, b, out_dtype=dtype, tier="blocked")) <= named + 2**14


@pytest.mark.parametrize(
    "tier",
    [
        slow_if(tier not in ("blocked:ijk", "auto"), tier)
        for tier in tiers_of("naive", "blocked", "packed", "blas", "auto")
    ],
)
def test_more_ones_than_a_float32_can_count_add_up(tier):
    # So that naive need not take 15 s, each term of its first half stands for 1024 ones.
    a = np.repeat(np.float32([1024, 1]), 2**14) if tier == "naive" else ones(2**25)
    assert_same(gemm(a, np.ones_like(a), tier=tier), np.float32(a.sum(dtype=float)))


def test_naive_sums_in_float16_on_request():
    a = ones(3000, dtype="float16")
    assert_same(gemm(a, a, compute="float16", tier="naive"), np.float16(2048))
    assert_same(gemm(a, a, tier="naive"), np.float16(3000))


def test_a_compute_mode_stays_within_its_precision(tier, rng):
    a, b = (random_matrix(rng, shape, real(tier)) for shape in [(7, 20), (20, 19)])
    assert expect(a, b, a.dtype).mismatch(gemm(a, b, compute=None, tier=tier)) is None
    for dtype, mode in [("float16", "float16"), ("float32", "tf32")]:
        if takes(tier, dtype, compute=mode):
            x, y = a.astype(dtype), b.astype(dtype)
            result = gemm(x, y, compute=mode, tier=tier)
            assert expect(x, y, dtype, compute=mode).mismatch(result) is None
