"""The cublas tier, and the calls that it makes, against the double."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from shared.support import assert_same, ones, product, whole

from gpu import double as cupy_double
from gpu.cublas_double import CUBLASError
from tiers import UnsupportedError, explain, gemm
from tiers.cublas import vendor
from tiers.dispatch.registry import survey
from tiers.testing import check_gemm

DTYPES = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128", "int8"]


def test_plain_layouts_pass_the_checker(double):
    report = check_gemm("cublas", dtypes="float32", device="gpu", contiguous=True)
    assert report.ok, str(report)


@cupy_double.on(slow=["80"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_it_passes_the_checker(cupy, dtype):
    if dtype == "bfloat16" and cupy_double.is_old(cupy):
        pytest.skip("it refuses bfloat16 here")
    report = check_gemm("cublas", dtypes=dtype, device="gpu")
    assert report.ok, str(report)


@pytest.mark.parametrize("dtype", sorted(set(DTYPES) - {"bfloat16"}))
def test_every_gpu_gets_the_same_commands(dtype):
    """So the checker and the shared suite need to run on only one."""

    def commands_on(capability):
        with cupy_double.installed([capability]) as cupy:
            x = cupy.asarray(ones(2, 8, 8, dtype=dtype))
            options = {"tier": "cublas", "out_dtype": "int32" if dtype == "int8" else None}
            calls = [(x, x), (x[:, ::2], x[0].T), (x, x, x[0])]
            return [explain(*args, **options).commands for args in calls]

    first, *others = map(commands_on, cupy_double.SHARED_KB)
    assert all(first) and all(commands == first for commands in others)


@cupy_double.on("70", "75", "80")
def test_bfloat16_goes_to_cuda_on_a_gpu_whose_cublas_lacks_it(cupy):
    x = cupy.asarray(ones(2, 2, dtype="bfloat16"))
    assert explain(x, x).tier.startswith("cuda:") == cupy_double.is_old(cupy)
    assert_same(gemm(x, x).get(), ones(2, 2, dtype="bfloat16") + ones(2, 2, dtype="bfloat16"))
    if cupy_double.is_old(cupy):
        with pytest.raises(UnsupportedError, match=r"needs compute capability 8\.0"):
            gemm(x, x, tier="cublas")


@pytest.mark.slow
@pytest.mark.parametrize(("capability", "file"), [("75", "test_types.py"), ("80", "")])
def test_it_passes_the_shared_suite(capability, file):
    """An old GPU differs only in refusing bfloat16, so it runs the tests of dtypes."""
    script = (
        "import sys, pytest; sys.path.insert(0, 'tests'); from gpu import double\n"
        f"with double.installed(['{capability}']):\n"
        f"    sys.exit(pytest.main(['-q', 'tests/shared/{file}', '-m', '', '-k', 'cublas']))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize(
    ("trans_a", "trans_b", "operations"),
    [("N", "N", "NN"), ("T", "N", "NT"), ("N", "T", "TN"), ("C", "C", "CC")],
)
def test_row_major_is_one_call_with_the_operands_swapped(double, trans_a, trans_b, operations):
    a, b, c = (double.asarray(ones(9, width, dtype="complex64")) for width in (10, 11, 12))
    a = a[:2, :4] if trans_a == "N" else a[:4, :2]
    b = b[:4, :3] if trans_b == "N" else b[:3, :4]
    c = c[1:3, 1:4]
    options = {"alpha": 1j, "beta": 2, "trans_a": trans_a, "trans_b": trans_b, "out": c}
    plan = explain(a, b, c, tier="cublas", **options)
    assert (plan.path, plan.workspace_bytes) == ("direct", 0)

    assert (gemm(a, b, c, tier="cublas", **options).get() == 2 + 4j).all()
    (call,) = double.cuda.cublas.calls
    addresses = (b.data.ptr, a.data.ptr, c.data.ptr)
    assert call[:4] == (operations, (3, 2, 4), addresses, (11, 10, 12))
    assert not double.state.launches


def test_a_column_major_result_needs_no_swap(double):
    a, b, out = (double.asarray(ones(*shape)) for shape in [(2, 4), (4, 3), (3, 2)])
    gemm(a, b, out=out.T, tier="cublas")
    assert double.cuda.cublas.calls[0][:3] == (
        "TT",
        (2, 3, 4),
        (a.data.ptr, b.data.ptr, out.data.ptr),
    )


def test_a_batch_is_strided_and_a_broadcast_is_not_copied(double, rng):
    a, b = whole(rng, (70_000, 2, 3), "float32"), whole(rng, (3, 2), "float32")
    x, y = double.asarray(a).reshape(7, 10_000, 2, 3), double.asarray(b)
    assert_same(gemm(x, y, tier="cublas").get(), product(a, b).reshape(7, 10_000, 2, 2))
    assert [call.batch for call in double.cuda.cublas.calls] == [65_535, 4465]
    assert not double.state.launches


def test_explain_counts_the_copies(double):
    a, b = double.asarray(ones(4, 12, dtype="e"))[:, ::2], double.asarray(ones(5, 6, 3, dtype="e"))
    plan = explain(a, b, activation="relu", tier="cublas")
    assert plan.path == "copy" and "a or out" in plan.reason and "second kernel" in plan.reason
    assert plan.workspace_bytes == 4 * 6 * 2 + 5 * 4 * 3 * 4  # a once, and the sums in float32.


def test_int8_is_copied_only_if_tensor_cores_could_not_read_it(double, rng):
    for n, k, trans_b, path in [
        (8, 12, True, "direct"),
        (8, 8, False, "copy"),
        (7, 9, True, "copy"),
    ]:
        a, b = (rng.integers(-128, 128, (rows, k), np.int8) for rows in (5, n))
        x, y = double.asarray(a), double.asarray(b)
        options = {"trans_b": trans_b, "out_dtype": "int32", "tier": "cublas"}
        assert explain(x, y, **options).path == path
        expected = product(a, b.T if trans_b else b, "int32")
        assert_same(gemm(x, y, **options).get(), expected)
        assert_same(gemm(x, y, alpha=2**30 + 1, **options).get(), expected * np.int32(2**30 + 1))


def test_int8_sums_that_could_saturate_go_to_cuda(double):
    x = double.asarray(np.full(2**17, -128, np.int8))
    assert gemm(x[1:], x[1:], out_dtype="int32", tier="cublas").get() == 2**31 - 2**14
    assert explain(x, x, out_dtype="int32").tier.startswith("cuda:")
    with pytest.raises(UnsupportedError, match="does not promise to wrap"):
        gemm(x, x, out_dtype="int32", tier="cublas")


def test_lower_precision_comes_only_on_request(double):
    x = double.asarray(np.float32([1 + 2**-12]))
    assert gemm(x, x, tier="cublas").get() > 1
    assert gemm(x, x, compute="tf32", tier="cublas").get() == 1

    # Rounded to float16, the first half's sum loses the 1.
    a, b = double.asarray(np.float16([2048, 1, -2048, 0])), double.asarray(ones(4, dtype="e"))
    assert gemm(a, b, tier="cublas").get() == 1
    assert gemm(a, b, compute="float16", tier="cublas").get() == 0
    assert [call.compute for call in double.cuda.cublas.calls] == [68, 77, 68, 64]


@pytest.mark.parametrize(
    "options", [{"out_dtype": "float32"}, {"alpha": 2.0**20}, {"activation": "relu"}]
)
def test_float16_sums_are_a_permission_that_cublas_cannot_always_use(double, options):
    x = double.asarray(np.float16([2**-6]))
    assert "sums in float32" in explain(x, x, compute="float16", **options).reason
    assert gemm(x, x, compute="float16", **options).get() == 2**-12 * options.get("alpha", 1)


def test_the_handle_is_left_as_it_was_found(double):
    library, handle = double.cuda.cublas, double.cuda.get_cublas_handle()
    library.setMathMode(handle, 1), library.setPointerMode(handle, 1)
    assert gemm(ones(3), ones(3), tier="cublas") == 3
    assert (library.getMathMode(handle), library.getPointerMode(handle)) == (1, 1)


def test_it_refuses_what_cublas_lacks(double):
    with pytest.raises(UnsupportedError, match="no uint8 x int8 -> int32"):
        gemm(ones(2, dtype="u1"), ones(2, dtype="i1"), out_dtype="int32", tier="cublas")
    long = double.broadcast_to(double.asarray(ones(1)), (2**31,))
    with pytest.raises(UnsupportedError, match="32-bit sizes"):
        gemm(long, long, tier="cublas")
    assert explain(long, long).tier.startswith("cuda:")


def test_a_missing_library_leaves_auto_with_cuda(double, monkeypatch):
    def library():
        raise ImportError("libcublas.so")

    monkeypatch.setattr(vendor, "library", library)
    assert "no cuBLAS library" in survey()["cublas"]
    x = double.asarray(ones(2, 2))
    assert explain(x, x).tier.startswith("cuda:")


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128"])
def test_the_baseline_is_right(cupy, dtype, rng):
    a, b = whole(rng, (3, 5), dtype), whole(rng, (5, 4), dtype)
    out = cupy.empty((3, 4), dtype)
    vendor.bare(cupy.asarray(a), cupy.asarray(b), out)()
    assert_same(out.get(), product(a, b))


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"lda": 3}, "INVALID_VALUE"),
        ({"transb": 1, "n": 8, "ldb": 4}, "INVALID_VALUE"),
        ({"m": -1}, "INVALID_VALUE"),
        ({"Atype": 2}, "NOT_SUPPORTED"),
        ({"computeType": 64}, "NOT_SUPPORTED"),
        ({"Atype": 3, "Btype": 3, "Ctype": 10, "computeType": 72, "lda": 5}, "NOT_SUPPORTED"),
        ({"A": 4096}, "EXECUTION_FAILED"),
        ({"handle": 0}, "NOT_INITIALIZED"),
    ],
)
def test_the_double_rejects_what_cublas_rejects(double, change, status):
    x, out, one = double.asarray(ones(64)), double.zeros(64, "float32"), np.ones(1, "f")
    call = {"handle": double.cuda.get_cublas_handle(), "transa": 0, "transb": 0, "algo": -1}
    call |= {"m": 4, "n": 4, "k": 4, "lda": 4, "ldb": 4, "ldc": 4, "computeType": 68}
    call |= {
        "A": x.data.ptr,
        "B": x.data.ptr,
        "C": out.data.ptr,
        "Atype": 0,
        "Btype": 0,
        "Ctype": 0,
    }
    call |= {"alpha": one.ctypes.data, "beta": one.ctypes.data}
    double.cuda.cublas.gemmEx(**call)
    with pytest.raises(CUBLASError, match=status):
        double.cuda.cublas.gemmEx(**call | change)
    assert out.get().sum() == 4 * 16
