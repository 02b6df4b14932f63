"""The matrix and dot-product units: those of this CPU, and models of Intel's and AMD's."""

from itertools import product

import numpy as np
import pytest
from blocks.support import FORMATS, random_blocks
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal
from shared.support import AMX_MODEL, UNIT_PATHS, UNITS, forcing_units

import tiers
from packed.kernels import built, explain_on, gemm_on, whole_numbers
from tiers.packed import planning
from tiers.packed.cpus import RECORDS

# With this record a small product has many blocks and many tasks.
SMALL_CPU = RECORDS["zen5"]._replace(l1=4096, l2=1 << 16, l3=1 << 17, work_per_thread=1)
LAYOUTS = [np.asarray, np.asfortranarray, lambda x: np.repeat(x, 2, axis=1)[:, ::2]]
FLOAT_UNITS = [unit for unit in UNITS if unit[1] != "int8"]


def variants_for(dtype):
    return pytest.mark.parametrize("variant", [x[0] for x in UNITS if x[1] == dtype])


def normal(rng, shape, dtype):
    return rng.standard_normal(shape).astype(bfloat16 if dtype == "bfloat16" else dtype)


def on_unit(variant, a, b, **options):
    with forcing_units(), planning(cpu=SMALL_CPU):
        assert explain_on(variant, a, b, **options).path in UNIT_PATHS
        return gemm_on(variant, a, b, **options)


def takes_unit(variant, a, b, **options):
    with forcing_units():
        path = explain_on(variant, a, b, out_dtype="float32", **options).path
    return path in UNIT_PATHS


def test_the_models_have_their_units():
    built(AMX_MODEL)
    assert set(UNITS) >= {
        ("emulated", "bfloat16", "bfloat16 pairs"),
        (AMX_MODEL, "bfloat16", "matrix unit"),
        (AMX_MODEL, "int8", "matrix unit"),
        (AMX_MODEL, "float32", "three parts"),
    }


@pytest.mark.parametrize(("variant", "dtype", "path"), UNITS)
def test_every_edge_and_layout_writes_only_the_product(variant, dtype, path):
    sums = "int32" if dtype == "int8" else "float32"
    deep = 2100 if dtype == "int8" else 550  # past one block of k
    shapes = [(1, 1, 1), (32, 32, 64), (33, 47, 67), (13, 300, 33), (3, 128, 96), (35, 65, deep)]
    for m, n, k in shapes:
        a, b = whole_numbers((m, k), dtype, 1), whole_numbers((k, n), dtype, 2)
        wanted = np.full((m + 2, n + 2), 77, sums)
        wanted[1:-1, 1:-1] = a.astype(sums) @ b.astype(sums)
        for x, y in [
            *((f(a), f(b)) for f in LAYOUTS),
            (tiers.prepack(a, side="a"), tiers.prepack(b)),
        ]:
            frame = np.full_like(wanted, 77)
            on_unit(variant, x, y, out=frame[1:-1, 1:-1], threads=1)
            assert_array_equal(frame, wanted, f"{m} x {n} x {k}")


@pytest.mark.parametrize(("variant", "dtype", "path"), FLOAT_UNITS)
@pytest.mark.parametrize("shape", [(70, 100, 70), (9, 9, 9000)])
def test_no_number_of_threads_changes_the_bits(variant, dtype, path, shape, rng):
    m, n, k = shape
    a, b = normal(rng, (m, k), dtype), normal(rng, (k, n), dtype)
    results = {on_unit(variant, a, b, threads=x, out_dtype="float32").tobytes() for x in (1, 2, 7)}
    assert len(results) == 1


@variants_for("bfloat16")
@pytest.mark.parametrize("shape", [(3, 5, 7), (64, 64, 32), (45, 107, 1100), (2100, 33, 520)])
def test_a_bfloat16_result_is_the_float32_sum_rounded_once(variant, shape):
    """Sums of whole numbers are exact, and many of them lie halfway between two bfloat16s."""
    m, n, k = shape
    a, b = 5 * whole_numbers((m, k), "bfloat16", 1), whole_numbers((k, n), "bfloat16", 2)
    a = a.astype(bfloat16)
    wanted = np.full((m + 2, n + 2), 77, bfloat16)
    wanted[1:-1, 1:-1] = a.astype("float32") @ b.astype("float32")
    for threads in [3] if m > 1000 else [1, 3]:
        frame = np.full_like(wanted, 77)
        on_unit(variant, a, b, out=frame[1:-1, 1:-1], threads=threads)
        assert_array_equal(frame, wanted)
    square = (b.T.astype("float32") @ b.astype("float32")).astype(bfloat16)
    assert_array_equal(on_unit(variant, b.T, b), square)


@variants_for("int8")
@pytest.mark.parametrize(("a_type", "b_type"), list(product(["int8", "uint8"], repeat=2)))
@pytest.mark.parametrize("k", [1, 67, 2101])
def test_bytes_are_exact_whatever_their_signs_and_zero_points(variant, a_type, b_type, k, rng):
    a, a_zero = (rng.integers(0, 256, s, np.uint8).view(a_type) for s in [(37, k), (37, 1)])
    b, b_zero = (rng.integers(0, 256, s, np.uint8).view(b_type) for s in [(k, 43), (1, 43)])
    a[0], b[:, 0] = np.iinfo(a_type).max, np.iinfo(b_type).min
    wide_a, wide_b = a.astype(np.int64), b.astype(np.int64)
    for layout in LAYOUTS[:2]:
        x, y = layout(a), layout(b)
        assert_array_equal(on_unit(variant, x, y, out_dtype="int32"), wide_a @ wide_b)
        x, y = tiers.Quantized(x, 1, a_zero), tiers.Quantized(y, 1, b_zero)
        for y in (y, tiers.prepack(y)):  # noqa: B020
            assert_array_equal(on_unit(variant, x, y).data, (wide_a - a_zero) @ (wide_b - b_zero))


@variants_for("float32")
def test_three_parts_lose_no_bit_of_either_operand(variant, rng):
    x = normal(rng, (40, 40), "float32")
    x[0, :4] = [1 + 2**-8, 1 - 2**-24, 2 - 2**-23, -1 - 2**-8 - 2**-16]  # ties and carries
    for dtype in ("float32", "float16", bfloat16, "int8"):
        eye = np.eye(40, dtype=dtype)
        assert_array_equal(on_unit(variant, x, eye, out_dtype="float32"), x)
        assert_array_equal(on_unit(variant, eye, x, out_dtype="float32"), x)
    wide = np.float32([[2**12 - 1]])  # Its square needs the product of the second parts.
    assert on_unit(variant, wide, wide.copy()) == (2**12 - 1) ** 2


@variants_for("float32")
@pytest.mark.parametrize("k", [64, 700])
@pytest.mark.parametrize("mean", [0, 4])
def test_three_parts_are_as_accurate_as_the_micro_kernel(variant, k, mean, rng):
    a, b = (normal(rng, shape, "float32") + mean for shape in [(64, k), (k, 64)])
    exact = a.astype(float) @ b
    parts, vectors = on_unit(variant, a, b), gemm_on(variant, a, b, reproducible=True)
    assert np.linalg.norm(parts - exact) <= np.linalg.norm(vectors - exact)


@variants_for("float32")
@pytest.mark.parametrize(("bits", "offset"), FORMATS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_weights_in_blocks_are_dequantized_into_parts(variant, bits, offset, dtype, rng):
    a, b = whole_numbers((5, 601), dtype, 1), random_blocks(rng, (601, 75), bits, offset, 16 * bits)
    wanted = a.astype("float32") @ b.dequantize()
    assert_array_equal(on_unit(variant, a, b, out_dtype="float32", threads=2), wanted)
    b = random_blocks(rng, (40, 75), bits, offset, factor=1 + 2 ** -(10 if offset else 20))
    assert_array_equal(on_unit(variant, np.eye(40, dtype="float32"), b), b.dequantize())


@variants_for("float32")
def test_floats_by_quantized_bytes_keep_their_zero_points(variant, rng):
    a, data = whole_numbers((5, 70), "float32", 1), rng.integers(0, 256, (70, 75), np.uint8)
    b = tiers.Quantized(data, 0.5, rng.integers(0, 256, (1, 75)))
    assert_array_equal(on_unit(variant, a, tiers.prepack(b)), a @ b.dequantize())


@pytest.mark.parametrize(("variant", "dtype", "path"), FLOAT_UNITS)
def test_a_matrix_by_its_transpose_is_exactly_symmetric(variant, dtype, path, rng):
    for n, k, threads in [(40, 70, 1), (100, 70, 1), (130, 530, 3)]:
        a = normal(rng, (n, k), dtype)
        with forcing_units(), planning(cpu=SMALL_CPU):
            result = gemm_on(variant, a, a.T, alpha=2, out_dtype="float32", threads=threads)
        assert takes_unit(variant, a, a.T) or n == 40
        assert_array_equal(result, result.T)
        np.testing.assert_allclose(result, 2 * a.astype(float) @ a.T.astype(float), atol=1e-5 * k)


@pytest.mark.parametrize(("variant", "dtype", "path"), FLOAT_UNITS)
@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, 2.0**127, 2.0**-130, -(2.0**-120)])
def test_one_value_out_of_range_anywhere_keeps_the_unit_away(variant, dtype, path, value, rng):
    stores = [*LAYOUTS, lambda x: x.astype(">f4") if dtype == "float32" else x[::-1]]
    for place, store in product([(0, 0, 0), (2, 39, 299), (1, 17, 256)], stores):
        a, b = normal(rng, (2, 3, 40, 300), dtype)
        assert takes_unit(variant, store(a), store(b).mT)
        a[place] = value
        a, b = store(a), store(b)
        assert not takes_unit(variant, a, b.mT)
        assert not takes_unit(variant, b, a.mT)
        assert not takes_unit(variant, b, tiers.prepack(a, trans=True))
        assert not takes_unit(variant, tiers.prepack(a, side="a"), b.mT)


@pytest.mark.parametrize(("variant", "dtype", "path"), FLOAT_UNITS)
@pytest.mark.parametrize("threads", [1, 3])
def test_threads_that_share_the_reading_miss_no_line(variant, dtype, path, threads):
    a, b = whole_numbers((2, 21, 8200), dtype, 1), whole_numbers((8200, 50), dtype, 2)
    assert takes_unit(variant, a, b, threads=threads)
    for x, lines in [(a.reshape(42, -1), range(42)), (b, [0, 2623, 2624, 5300, 8199])]:
        for line in lines:
            x[line, -1] = np.nan
            assert not takes_unit(variant, a, b, threads=threads), line
            x[line, -1] = 1


@pytest.mark.parametrize(("variant", "dtype", "path"), FLOAT_UNITS)
def test_scaling_by_powers_of_two_is_exact_on_either_side_of_each_limit(variant, dtype, path):
    """Each operand's last bit is set, and the terms cancel but for the last bits' product."""
    last = 2.0**-7 if dtype == "bfloat16" else 2.0**-23
    other = last if dtype == "bfloat16" else 0  # Three parts would leave that product out.
    a, b = np.array([[1 + last, -1 - 2 * other]]), np.array([[1 + other], [1]])
    taken = set()
    exponents = [-126, -119, -104, -103, -57, -56, -41, -40, 0, 23, 61, 62, 63, 126, 127]
    for x, y in product(exponents, repeat=2):
        if (a @ b) * 2.0 ** (x + y) >= 2.0**-149 and x + y <= 126:
            left, right = (a * 2.0**x).astype(dtype), (b * 2.0**y).astype(dtype)
            taken.add(takes_unit(variant, left, right))
            with forcing_units():
                result = gemm_on(variant, left, right, out_dtype="float32")
            assert result == (a @ b) * 2.0 ** (x + y) != 0, (x, y)
    assert taken == {False, True}


@variants_for("float32")
def test_an_overflow_is_infinite_and_weights_in_blocks_have_a_range_too(variant, rng):
    a = np.full((3, 3), 1.999e19, "float32")
    with forcing_units():
        assert_array_equal(gemm_on(variant, a, a.copy()), np.inf)
    for shape in [(300, 70), (8200, 70), (2, 8200, 32), (3, 8200, 21)]:
        a, w = np.ones(shape[-2], "float32"), normal(rng, shape, "float32")
        assert takes_unit(variant, a, tiers.quantize(w, "int4", axis=-2, block=32))
        w.reshape(-1, shape[-1])[-12:, -1] *= 2.0**-110
        assert not takes_unit(variant, a, tiers.quantize(w, "int4", axis=-2, block=32))


@pytest.mark.parametrize(("variant", "dtype", "path"), FLOAT_UNITS)
def test_a_prepacked_operand_is_not_read_again_for_its_range(variant, dtype, path, rng):
    a = normal(rng, (100, 100), dtype)
    b = tiers.prepack(a)
    b._values = np.full_like(b._values, np.nan)
    assert takes_unit(variant, a, b)


@pytest.mark.parametrize(("variant", "dtype", "path"), FLOAT_UNITS)
def test_reproducible_and_alpha_zero_keep_the_unit_away(variant, dtype, path, rng):
    a, b = normal(rng, (2, 64, 64), dtype)
    assert not takes_unit(variant, a, b, reproducible=True)
    assert not takes_unit(variant, a, b, alpha=0)


@pytest.mark.parametrize(
    ("variant", "cpu", "dtype", "shape", "path"),
    [
        (AMX_MODEL, "sapphire", "float32", (256, 256, 256), "three parts"),
        (AMX_MODEL, "sapphire", "float32", (1000, 1000, 64), "three parts"),
        (AMX_MODEL, "sapphire", "float32", (1000, 1000, 63), None),
        (AMX_MODEL, "sapphire", "float32", (193, 193, 65), None),
        (AMX_MODEL, "sapphire", "float32", (128, 3072, 768), "three parts"),
        (AMX_MODEL, "sapphire", "float32", (32, 3072, 768), None),
        (AMX_MODEL, "sapphire", "float64", (256, 256, 256), None),
        (AMX_MODEL, "sapphire", "bfloat16", (16, 500, 500), "matrix unit"),
        (AMX_MODEL, "sapphire", "bfloat16", (1, 500, 500), None),
        (AMX_MODEL, "sapphire", "int8", (16, 500, 500), "matrix unit"),
        (AMX_MODEL, "apple", "int8", (256, 256, 256), None),
        ("emulated", "zen4", "bfloat16", (256, 256, 256), "bfloat16 pairs"),
        ("emulated", "zen5", "bfloat16", (256, 256, 256), "bfloat16 pairs"),
        ("emulated", "skylake", "bfloat16", (256, 256, 256), None),
    ],
)
def test_the_shape_and_the_record_say_where_a_unit_pays(variant, cpu, dtype, shape, path):
    m, n, k = shape
    a, b = whole_numbers((m, k), dtype, 1), whole_numbers((k, n), dtype, 2)
    with planning(cpu=cpu):
        taken = explain_on(built(variant), a, b).path
    assert (taken if taken in UNIT_PATHS else None) == path


def test_explain_says_why_three_parts_declined():
    a, b = np.ones((2, 256, 256), "float32")
    with planning(cpu="sapphire", without="three parts"):
        assert explain_on(built(AMX_MODEL), a, b).declined["three parts"] == "it is switched off"
    a[5, 5] = np.inf
    with planning(cpu="sapphire"):
        assert "not finite" in explain_on(AMX_MODEL, a, b).declined["three parts"]
