"""Every path is reached, says so through explain, and is exact on every variant."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiers
from packed.kernels import VARIANTS, built, explain_on, gemm_on, whole_numbers
from tiers.core.rules import DTYPE_NAMES
from tiers.packed import planning
from tiers.packed.tier import RUNNABLE


def matrices(m, n, k, order="CC", dtype="float32", batch=()):
    a, b = whole_numbers((*batch, m, k), dtype, 1), whole_numbers((*batch, k, n), dtype, 2)
    return (a if order[0] == "C" else a.T.copy().T), (b if order[1] == "C" else b.T.copy().T)


def exact(a, b, dtype):
    wide = np.result_type(*(np.complex128 if x.dtype.kind == "c" else np.float64 for x in (a, b)))
    product = a.astype(wide) @ b.astype(wide)
    return (product.astype(np.int64) if dtype.kind in "iu" else product).astype(dtype)


CASES = {
    "packed": [(1100, 150, 300), (30, 2100, 60), (131, 70, 600, "FF"), (67, 1300, 520, "CF")],
    "overlap": [(30, 2100, 131), (7, 1024, 150), (67, 1300, 520), (20, 700, 300, "FC")],
    "small": [(13, 19, 7), (200, 13, 9), (7, 5, 250, "FC"), (67, 131, 1)],
    "row streams": [(1, 523, 150), (523, 1, 150, "FC")],
    "few rows": [(2, 300, 131), (6, 1024, 67), (23, 300, 63), (301, 5, 131, "FC")],
    "dots": [
        *[(1, 37, 150, "CF"), (4, 37, 2777, "CF"), (11, 70, 131, "CF"), (3, 4, 2500)],
        *[(37, 1, 150), (70, 3, 2777)],
    ],
    "dot": [(1, 1, 77), (1, 1, 9001)],
    "across": [(200, 3, 3), (700, 1, 2), (531, 4, 4), (1, 300, 3, "CF")],
    "narrow": [(531, 2, 4), (603, 1, 7), (40, 2, 30, "CF"), (21, 33, 50), (1, 300, 7, "CF")],
    "few sums": [(1, 3, 200), (2, 3, 1500, "FC"), (3, 1, 300, "FC")],
    "scalars": [(1, 1, 17), (3, 3, 3), (4, 1, 4, "FC")],
}
ALL_CASES = [(path, case) for path, cases in CASES.items() for case in cases]


@pytest.mark.parametrize(("path", "case"), ALL_CASES, ids=str)
def test_the_shape_chooses_the_path(path, case):
    with planning(cpu="zen3"):
        assert explain_on(built("avx2, emulated"), *matrices(*case)).path == path


@pytest.mark.parametrize(
    ("path", "case", "batch"),
    [
        ("dots", (1, 5, 500_000), ()),
        ("integer loops", (12, 1, 12), (200,)),
        ("across", (9497, 6, 1), ()),
        ("interleave", (5, 128, 64), ()),
    ],
)
def test_thin_products_of_integers_are_not_packed(path, case, batch):
    assert tiers.explain(*matrices(*case, dtype="int8", batch=batch)).path == path


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", DTYPE_NAMES)
def test_every_path_is_exact(variant, dtype):
    for _, (m, n, k, *order) in ALL_CASES:
        if variant == "emulated" and m * n * k > 1e7:  # Its multiply-add is a call for each lane.
            m = 25
        a, b = matrices(m, n, k, *order, dtype=dtype)
        assert_array_equal(gemm_on(variant, a, b), exact(a, b, a.dtype), f"{m} x {n} x {k}")


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_path_ends_in_the_same_finish(variant):
    for _, case in ALL_CASES:
        a, b = matrices(*case)
        c, bias = whole_numbers(case[:2], "float32", 3), whole_numbers(case[1:2], "float32", 4)
        wanted = np.maximum(2 * (a @ b) - c + bias, 0)
        gemm_on(variant, a, b, c, alpha=2, beta=-1, bias=bias, activation="relu", out=c)
        assert_array_equal(c, wanted, str(case))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "int32", "int64", "complex64"])
def test_every_size_of_tile_writes_only_itself(variant, dtype):
    mr, nr, *_ = tiers.packed.block_sizes(dtype, variant)
    a, b = matrices(mr + 1, nr + 1, 5, dtype=dtype)
    for m in range(1, mr + 2):
        for n in range(1, nr + 2):
            frame, wanted = np.full((2, mr + 3, nr + 3), 77, dtype)
            wanted[1 : m + 1, 1 : n + 1] = a[:m] @ b[:, :n]
            gemm_on(variant, a[:m], b[:, :n], out=frame[1 : m + 1, 1 : n + 1])
            assert_array_equal(frame, wanted)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "int64", "complex64"])
@pytest.mark.parametrize("m", [1, 8, 31])
def test_prepacked_slivers_suit_every_variant(variant, dtype, m):
    a, b = matrices(m, 203, 601, dtype=dtype)
    assert explain_on(variant, a, tiers.prepack(b)).path in (
        "prepacked",
        "overlap",
        "sliver streams",
        "interleave",
    )
    assert_array_equal(gemm_on(variant, a, tiers.prepack(b)), exact(a, b, a.dtype))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "int64", "complex64"])
def test_many_tiny_products(variant, dtype):
    for m, n, k in [(4, 4, 4), (7, 1, 7), (1, 1, 70), (7, 1, 37), (6, 6, 1), (13, 70, 9)]:
        a, b = matrices(m, n, k, batch=(3, 50), dtype=dtype)
        c = whole_numbers((3, 47, m, n), dtype, 3)
        a, b = a[:, :47], b[:, 3:]  # so that the two batch axes cannot merge
        if m * n * k > 64:
            assert explain_on(variant, a, b, c).path == "tiny"
        elif m == 4 and dtype == "float32":
            assert explain_on(variant, a, b).path == "tiny"
        for x, y in [(a, b), (a[:1, :1], b.mT.copy().mT), (np.flip(a), b[:, :1])]:
            wanted = exact(x, y, a.dtype)
            assert_array_equal(gemm_on(variant, x, y), wanted)
            out = np.asfortranarray(c)
            assert_array_equal(gemm_on(variant, x, y, out, out=out), wanted + c)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("a_type", ["int8", "uint8"])
@pytest.mark.parametrize("b_type", ["int8", "uint8"])
@pytest.mark.parametrize("k", [1, 6, 67, 2301])
def test_bytes_never_saturate_whatever_their_signs_and_zero_points(variant, a_type, b_type, k):
    rng = np.random.default_rng(k)
    a, a_zero = (rng.integers(0, 256, s, np.uint8).view(a_type) for s in [(19, k), (19, 1)])
    b, b_zero = (rng.integers(0, 256, s, np.uint8).view(b_type) for s in [(k, 83), (1, 83)])
    a[0], b[:, 0] = np.iinfo(a_type).max, np.iinfo(b_type).max
    wide_a, wide_b = a.astype(np.int64), b.astype(np.int64)
    assert_array_equal(gemm_on(variant, a, b, out_dtype="int32"), wide_a @ wide_b)
    product = gemm_on(variant, tiers.Quantized(a, 1, a_zero), tiers.Quantized(b, 1, b_zero))
    assert_array_equal(product.data, (wide_a - a_zero) @ (wide_b - b_zero))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", DTYPE_NAMES)
def test_stacks_of_a_few_numbers_each_in_every_layout(variant, dtype):
    layouts = [lambda x: x, np.asfortranarray, np.flip, lambda x: x.mT.copy().mT]
    for m, n, k in [(1, 1, 1), (2, 2, 2), (3, 1, 3), (1, 1, 7), (2, 3, 4)]:
        a, b = matrices(m, n, k, dtype=dtype, batch=(301,))
        bias = whole_numbers((n,), dtype, 3)
        for layout in layouts:
            x, y, out = layout(a), layout(b), layout(np.empty((301, m, n), a.dtype))
            is_dot = k == 7 and layout is not np.asfortranarray
            assert explain_on(variant, x, y).path == ("tiny" if is_dot else "across")
            wanted = exact(x, y, a.dtype)
            assert_array_equal(gemm_on(variant, x, y, out=out), wanted)
            assert_array_equal(gemm_on(variant, x, y, bias=bias), wanted + bias)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", ">f4"])
@pytest.mark.parametrize(("k", "n"), [(2, 1), (3, 1), (4, 1), (2, 2), (3, 3), (4, 4)])
def test_an_image_by_a_colour_matrix(variant, dtype, k, n):
    image, b = whole_numbers((5, 211, k), "uint8", 1), whole_numbers((k, n), "float32", 2)
    for a in (image.astype(dtype), image.astype(dtype)[:, 3:]):
        wanted = a.astype("float32") @ b
        assert_array_equal(gemm_on(variant, a, b, out_dtype="float32"), wanted)
        rectified = gemm_on(variant, a, b, alpha=2, activation="relu", out_dtype="float16")
        assert_array_equal(rectified, np.maximum(2 * wanted, 0))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_the_kernel_that_packs_as_it_goes_takes_every_number_of_rows(variant, dtype):
    a, b = matrices(32, 467, 300, dtype=dtype)
    wanted = exact(a, b, a.dtype)
    for weights in (b, tiers.prepack(b)):
        for m in [*range(1, 15), 19, 25, 32]:
            assert_array_equal(gemm_on(variant, a[:m], weights), wanted[:m], str(m))


@pytest.mark.parametrize("variant", RUNNABLE)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize(("n", "k"), [(128, 64), (203, 1101)])
def test_bytes_and_shorts_are_exact_when_interleaved_on_the_way(variant, dtype, n, k, rng):
    span = np.iinfo(dtype)
    a, b = (rng.integers(span.min, span.max, x, dtype, True) for x in [(11, k), (k, n)])
    wanted = a.astype("int32") @ b
    for weights in (b, tiers.prepack(b), np.asfortranarray(b)):
        for m in (1, 2, 3, 4, 5, 11):
            assert_array_equal(gemm_on(variant, a[:m], weights, out_dtype="int32"), wanted[:m])
    if dtype != "int16":
        za, zb = (rng.integers(span.min, span.max, x, dtype) for x in [(11, 1), (1, n)])
        x, y = tiers.Quantized(a, 1, za), tiers.Quantized(b, 1, zb)
        wanted = (a.astype("int32") - za) @ (b.astype("int32") - zb)
        for weights in (y, tiers.prepack(y)):
            assert_array_equal(gemm_on(variant, x, weights, threads=3).data, wanted)


def test_an_evenly_spaced_stack_is_folded_into_one_product():
    a, b = whole_numbers((40, 4, 300), "float32", 1), whole_numbers((300, 200), "float32", 2)
    assert "folded" in tiers.explain(a, b).reason
    assert_array_equal(tiers.gemm(a, b), a @ b)
    vectors = b.T.copy()[:, :, None]
    assert "folded" in tiers.explain(a[0].repeat(20, 0), vectors).reason
    assert_array_equal(tiers.gemm(a[0].repeat(20, 0), vectors), a[0].repeat(20, 0) @ vectors)


@pytest.mark.parametrize("threads", [1, 3])
def test_any_other_stack_packs_its_shared_matrix_once(threads):
    a = whole_numbers((2, 5, 72, 700), "float32", 1)[:, :, :70]
    b = whole_numbers((2, 1, 300, 700), "float32", 2).mT  # It changes once, in mid-batch.
    assert "packed once" in tiers.explain(a, b, threads=threads).reason
    assert_array_equal(tiers.gemm(a, b, threads=threads), a @ b)


@pytest.mark.parametrize("dtype", DTYPE_NAMES)
@pytest.mark.parametrize("threads", [1, 2, 64])
def test_workspace_is_at_most_32_mb_a_thread_whatever_the_size(dtype, threads):
    one = np.ones((), tiers.infer_dtype(dtype, dtype))
    sizes = (1, 5, 40, 3000, 10**7)
    for m, n, k in np.array(np.meshgrid(sizes, sizes, sizes)).reshape(3, -1).T:
        for batch in [(), (3,)]:
            a, b = np.broadcast_to(one, (*batch, m, k)), np.broadcast_to(one, (k, n))
            bias = np.broadcast_to(one, (m, 1))
            plan = tiers.explain(a, b, bias=bias, threads=threads, tier="packed")
            assert plan.workspace_bytes <= plan.threads * 32e6, (batch, m, n, k)
