"""The packed tier's kernels for quantized weights, on every variant that this CPU can run."""

from itertools import product

import numpy as np
import pytest
from packed.kernels import explain_on, gemm_on
from shared.support import assert_same, peak_bytes, whole

from blocks.support import FORMATS, RARER, SCALE_FACTORS, already_rounded, random_blocks
from tiers import BlockQuantized, Quantized, explain, gemm, prepack, quantize
from tiers.core.operands.block_layout import LEVELS, Parts
from tiers.packed.tier import RUNNABLE

VARIANTS = [x for x in RUNNABLE if "," not in x]
on_every_variant = pytest.mark.parametrize("variant", VARIANTS)
in_both_modes = pytest.mark.parametrize("compute", [None, "int8"])
# 15 and 5 rows take strips of every height, and 75 are many. n and k end inside a vector.
SHAPES = [(1, 83, 141), (15, 37, 259), (75, 70, 131), (5, 1, 1)]


@on_every_variant
@in_both_modes
@pytest.mark.parametrize(("bits", "offset"), FORMATS)
def test_whole_numbers_give_exact_sums(variant, compute, bits, offset, rng):
    for (m, n, k), block in zip(SHAPES, (128, 64, 32, 128), strict=True):
        a, w = already_rounded(rng, m, k), random_blocks(rng, (k, n), bits, offset, block)
        assert_same(gemm_on(variant, a, w, compute=compute), a @ w.dequantize(), f"{m} rows")


@pytest.mark.parametrize("format", RARER, ids=str)
def test_every_decoder_gives_exact_sums_on_every_path(format, rng):
    w = random_blocks(rng, (900, 37), **format)  # A panel is less deep.
    for m in (1, 2, 7, 13, 34):
        a = already_rounded(rng, m, 900)
        expected = np.float32(np.float64(a) @ w.dequantize())
        for variant, compute in product(VARIANTS, (None, "int8")):
            assert_same(gemm_on(variant, a, w, compute=compute), expected, f"{variant}, {m} rows")


@on_every_variant
@in_both_modes
@pytest.mark.parametrize(("bits", "offset"), FORMATS)
def test_a_few_rows_by_every_remainder_of_the_slivers(variant, compute, bits, offset, rng):
    for m, n in [*product([1], range(3, 150, 16)), *product([2, 3], [19, 83, 131])]:
        a = already_rounded(rng, m, 75)
        w = random_blocks(rng, (75, n), bits, offset, 32 if n % 32 == 3 else 64)
        assert_same(gemm_on(variant, a, w, compute=compute), a @ w.dequantize(), f"{n} columns")


@on_every_variant
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("power", [-140, 79, 81, 105, 126])
def test_a_few_rows_keep_the_whole_range_of_floats(variant, bits, power):
    codes = np.zeros((2, 1, 128), np.uint8)
    codes[1] = (1 << bits) - 1
    scale = np.full((2, 1), 2.0 ** (-power // 2), np.float32)
    w = BlockQuantized._of_parts(Parts(bits, codes, scale), (128, 2), 0)
    a = np.float32([[1], [1], [2.0**power]]).repeat(128, axis=1)
    for rows in (a[2:], a[1:], a):
        assert_same(gemm_on(variant, rows, w), np.float32(np.float64(rows) @ w.dequantize()))


@on_every_variant
@in_both_modes
@pytest.mark.parametrize("last", [127, 128, -1, 0.5])
def test_zero_points_take_a_byte_only_if_all_of_them_fit(variant, compute, last, rng):
    parts = random_blocks(rng, (2, 70, 37), 4, "zero_point")._parts()
    parts.zero_point[-1, -1, -1] = last
    a, w = already_rounded(rng, 3, 70), BlockQuantized._of_parts(parts, (2, 70, 37), 1)
    assert w._records.shape[-1] == 256 + 32 + (16 if last in (127, -1) else 32)
    assert_same(w._parts().zero_point, parts.zero_point)
    assert_same(gemm_on(variant, a, w, compute=compute), a @ w.dequantize())


@on_every_variant
@pytest.mark.parametrize(("bits", "offset"), FORMATS)
def test_each_weight_is_the_float_that_dequantize_gives(variant, bits, offset, rng):
    eye = np.eye(70, dtype=np.float32)
    # A minimum comes only with a float16 scale, whose product with a code is exact.
    for factor in SCALE_FACTORS[: 2 if offset == "minimum" else 3]:
        w = random_blocks(rng, (70, 21), bits, offset, 32, factor)
        for rows in (np.s_[:], np.s_[25:40], np.s_[33:34]):
            assert_same(gemm_on(variant, eye[rows], w), w.dequantize()[rows])
        rounded = gemm_on(variant, 127 * eye[25:40], w, compute="int8")
        np.testing.assert_allclose(rounded / 127, w.dequantize()[25:40], 1e-6, 1e-4)


@on_every_variant
@in_both_modes
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_weights_with_a_scale_for_each_column(variant, compute, dtype, rng):
    for m, n, k in [*SHAPES, (2, 130, 300), (13, 300, 600)]:
        a, data = already_rounded(rng, m, k), rng.integers(0, 256, (k, n)).astype(dtype)
        for zero_point in (0, rng.integers(0, 100, (1, n))):
            w = Quantized(data, 2.0 ** rng.integers(-2, 2, (1, n)), zero_point)
            turned = Quantized(np.asfortranarray(data), w.scale, w.zero_point)
            for b in (w, turned, prepack(w)):
                assert_same(
                    gemm_on(variant, a, b, compute=compute), a @ w.dequantize(), f"{m} rows"
                )


@in_both_modes
@pytest.mark.parametrize(
    ("m", "n", "k"), [(1, 90, 4300), (2, 40, 4300), (300, 20, 700), (9, 9000, 40)]
)
def test_products_larger_than_a_cache_block(compute, m, n, k, rng):
    a, bias = already_rounded(rng, m, k), whole(rng, (n,), "float32")
    w = random_blocks(rng, (k, n), 4, "zero_point", 128)
    expected = a @ w.dequantize() + bias
    assert_same(gemm(a, w, bias=bias, compute=compute), expected)
    out = np.empty((n, m), np.float32).T  # The sums cannot be kept in this.
    assert_same(gemm(np.asfortranarray(a), w, bias=bias, out=out, compute=compute), expected)


@on_every_variant
@pytest.mark.parametrize(("bits", "table"), [(4, 0), (5, 0), (6, 0), (8, 0), (4, 1), (4, 2)])
def test_no_sum_saturates(variant, bits, table):
    codes = np.zeros((2, 2, 128), np.uint8)
    codes[0] = np.argmin(LEVELS[table]) if table else 0
    codes[1] = np.argmax(LEVELS[table]) if table else (1 << bits) - 1
    parts = Parts(bits, codes, np.ones((2, 2), np.float32), table=table)
    w = BlockQuantized._of_parts(parts, (256, 2), 0)
    a = np.float32([[127], [-127]] * 8).repeat(256, axis=1)
    for b, rows in product((w, Quantized(np.int8(w.dequantize()), 1)), (a, a[:1], a[1:2])):
        assert_same(gemm_on(variant, rows, b, compute="int8"), rows @ w.dequantize())


@on_every_variant
def test_rounding_errs_by_half_a_step_of_each_run(variant, rng):
    sizes = 10.0 ** rng.integers(-30, 30, (7, 1)) * 10.0 ** rng.integers(0, 4, (7, 4)).repeat(32, 1)
    a = np.float32(rng.standard_normal((7, 128)) * sizes)
    identity = quantize(np.eye(128), "int4", axis=0, block=128)
    half_step = abs(a).reshape(7, 4, 32).max(-1).repeat(32, axis=1) / 254
    error = abs(gemm_on(variant, a, identity, compute="int8") - a) / half_step
    assert 0.9 < error.max() < 1.001


@on_every_variant
def test_what_is_not_finite_spoils_only_its_own_row(variant, rng):
    a, w = already_rounded(rng, 7, 70), random_blocks(rng, (70, 19), 4, "zero_point")
    a[0], a[1, 3], a[2, 40], a[3, 69] = 0, np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * w.dequantize()).sum(axis=1)
    assert_same(gemm_on(variant, a, w), expected)
    expected[1:4] = np.nan
    assert_same(gemm_on(variant, a, w, compute="int8"), expected)
    for row in range(7):
        assert_same(gemm_on(variant, a[row], w, compute="int8"), expected[row])


@on_every_variant
def test_the_largest_and_smallest_floats_are_rounded_without_overflow(variant):
    a = np.float32([[np.finfo(np.float32).max, 0], [1e-44, -1e-40]])
    w = quantize(np.eye(2) / 4, "int4", axis=0)
    np.testing.assert_allclose(gemm_on(variant, a, w, compute="int8"), a / 4, 1e-6, 1e-38)
    w = quantize(np.eye(2) * 2.0**127, "int4", axis=0)
    for rows in (1, 2):
        result = gemm_on(variant, np.full((rows, 2), 0.25, np.float32), w, compute="int8")
        np.testing.assert_allclose(result, 2.0**125, 1e-6)


@in_both_modes
def test_bits_do_not_depend_on_the_threads(compute, rng):
    for m, n, k in [(1, 1000, 1500), (3, 900, 900), (8, 500, 700), (30, 17, 5000), (100, 300, 300)]:
        a, w = rng.standard_normal((m, k), np.float32), random_blocks(rng, (k, n), factor=0.1)
        one, *more = (gemm(a, w, compute=compute, threads=threads) for threads in (1, 2, 3))
        for result in more:
            assert_same(result, one)


@on_every_variant
@in_both_modes
def test_reproducible_gives_the_bits_of_the_dequantized_product(variant, compute, rng):
    a, w = rng.standard_normal((3, 600), np.float32), random_blocks(rng, (600, 19), factor=0.1)
    expected = gemm(a, w.dequantize(), reproducible=True)
    assert_same(gemm_on(variant, a, w, compute=compute, reproducible=True), expected)


@pytest.mark.parametrize(
    ("m", "compute", "path"),
    [(1, None, "codes"), (128, None, "unpacked"), (1, "int8", "rounded"), (128, "int8", "rounded")],
)
def test_no_float_copy_of_the_weights_is_made(m, compute, path, rng):
    a, w = np.ones((m, 1024), np.float32), random_blocks(rng, (1024, 2048))
    out = np.empty((m, 2048), np.float32)
    assert explain(a, w, compute=compute).path == path
    assert peak_bytes(lambda: gemm(a, w, out=out, compute=compute, threads=1)) < 1024 * 2048


@on_every_variant
def test_a_row_by_symmetric_int8_copies_none_of_it(variant, rng):
    a, w = np.ones((1, 512), np.float32), quantize(rng.random((512, 256)), "int8", axis=0)
    assert explain_on(variant, a, w, threads=1).workspace_bytes == 0
