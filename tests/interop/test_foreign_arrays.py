"""Arrays of other libraries, as operands and as `out`."""

import ctypes
import gc
import subprocess
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from gpu import double
from shared.support import DTYPES, assert_same, ones, whole

import tiers
from tiers import gemm, layouts
from tiers.core.arrays import host_view, to_array
from tiers.core.rules import as_dtype
from tiers.gpu.job import pointer

POINTER = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
capsule_pointer = POINTER(("PyCapsule_GetPointer", ctypes.pythonapi))


class Old:
    """An array that offers only DLPack, as it was before version 1."""

    def __init__(self, array, type_code=None, device=1):
        self.array, self.type_code, self.device = array, type_code, device
        if array.dtype.name == "bfloat16":
            self.array, self.type_code = array.view(np.uint16), 4

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, stream=None):
        capsule = self.array.__dlpack__()
        if self.type_code is not None:  # It follows the address, the device and the rank.
            address = capsule_pointer(capsule, b"dltensor") + 20
            ctypes.c_uint8.from_address(address).value = self.type_code
        return capsule


class New(Old):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class Copies(Old):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options | {"copy": True})


class OldWithInterface(Old):
    """Its second protocol can tell whether it is writable."""

    def __init__(self, array, read_only=False):
        super().__init__(array)
        self.__array_interface__ = array.__array_interface__ | {
            "data": (array.ctypes.data, read_only)
        }


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_role_in_every_dtype(dtype, rng):
    a, b, c = whole(rng, (2, 5, 6), dtype)[:, ::-1, ::2], *whole(rng, (2, 5, 3), dtype)
    b, c, out = b.T, c[:, :1], np.zeros((2, 5, 10), as_dtype(dtype))[..., ::2]
    expected = gemm(a, b, c, bias=b[0])
    assert_same(gemm(Old(a), Old(b), Old(c), bias=Old(b[0])), expected)
    target = OldWithInterface(out)
    assert gemm(a, b, c, bias=b[0], out=target) is target
    assert_same(out, expected)
    assert np.shares_memory(to_array(Old(a), "a"), a)


def test_every_front_end_takes_them():
    x, out = np.arange(16.0).reshape(4, 4), np.zeros((4, 4))
    assert_same(tiers.matmul(New(x), New(x > 3)), x @ (x > 3))
    assert_same(tiers.prepack(New(x)).unpack(), x)
    assert_same(tiers.quantize(New(x), "int8").data, tiers.quantize(x, "int8").data)
    blocked = [New(layouts.to_mk(x, "mk4", side)) for side in "ab"]
    for call in (
        lambda c: tiers.matmul(New(x), x, c),
        lambda c: tiers.cblas_gemm("N", "N", 4, 4, 4, 1, New(x), None, x, None, 0, c, None),
    ):
        out[...], target = 0, New(out)
        assert call(target) is target
        assert_same(out, x @ x)
    layouts.gemm(*blocked, "mk4", out=New(out[None]))
    assert_same(out.T, x @ x)


def test_out_may_overlap_an_operand_and_either_may_be_empty():
    x = np.arange(9.0).reshape(3, 3)
    expected, target = x @ x, New(x)
    assert gemm(New(x), x, out=target) is target
    assert_same(x, expected)
    assert_same(gemm(New(ones(2, 0)), New(ones(0, 3)), New(np.array(2, "f4"))), 2 * ones(2, 3))
    gemm(ones(0, 2), ones(2), out=New(ones(0)))


def test_the_memory_lives_as_long_as_our_view_and_no_longer():
    x = np.ones(3)
    alive, view = weakref.ref(x), to_array(New(x), "x")
    del x
    gc.collect()
    assert alive() is not None
    del view
    assert alive() is None


def test_what_cannot_be_shared_is_refused_with_the_cause():
    with pytest.raises(TypeError, match=r"b is a Old .*no dtype"):
        gemm(ones(2), Old(np.ones(2, np.uint8), type_code=10))
    with pytest.raises(TypeError, match="neither the host nor CUDA"):
        gemm(ones(2), Old(ones(2), device=8))
    with pytest.raises((ValueError, TypeError), match=r"read-?only"):
        gemm(ones(2, 2), ones(2), out=New(np.broadcast_to(ones(2), 2)))


def read_only(x):
    view = x.view()
    view.flags.writeable = False
    return New(view)


WRITERS = {
    "gemm": lambda x, out: gemm(x, x, out=out),
    "matmul": lambda x, out: tiers.matmul(x, x, out),
    "einsum": lambda x, out: tiers.einsum("ij,jk", x, x, out=out),
    "dot": lambda x, out: tiers.dot(x, x, out),
    "cblas_gemm": lambda x, out: tiers.cblas_gemm(
        "N", "N", 1, 1, 1, 1, x[0], 1, x[0], 1, 0, out, 1
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("wrap", "cause"),
    [
        (Old, "older than version 1"),  # As jax's arrays are.
        (lambda x: OldWithInterface(x, read_only=True), "it is read-only"),
        (read_only, "it is read-only"),
        (Copies, "exports a copy"),
    ],
)
def test_what_may_not_be_written_is_refused_with_the_cause(writer, wrap, cause):
    out = np.zeros((2, 2), "float32")
    with pytest.raises(TypeError, match=cause):
        WRITERS[writer](ones(2, 2), wrap(out))
    assert not out.any()
    assert not to_array(wrap(out), "a").flags.writeable


def test_a_result_does_not_go_into_a_view_of_a_copy():
    class Computes:
        def __array__(self, dtype=None, copy=None):
            return np.zeros(4, "float32").reshape(2, 2)

    with pytest.raises(TypeError, match="updated in place"):
        WRITERS["cblas_gemm"](ones(2, 2), Computes())


def test_a_torch_whose_dlpack_has_no_version_may_still_be_out(monkeypatch):
    class Tensor(Old):
        pass

    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor))
    out = np.zeros((2, 2), "float32")
    gemm(ones(2, 2), ones(2, 2), out=Tensor(out))
    assert_same(out, 2 * ones(2, 2))


def test_an_operand_that_cannot_be_shared_may_be_converted_but_out_may_not():
    class Converts(Old):
        def __array__(self, dtype=None, copy=None):
            return self.array.copy()

    x = Converts(ones(2), device=8)
    assert_same(gemm(x, x), np.float32(2))
    with pytest.raises(TypeError, match="cannot be shared"):
        gemm(ones(2, 2), x, out=x)


@pytest.mark.parametrize("x", [None, {"w": 1}, "weights.npy", {1.0}, iter([1.0]), print])
def test_an_operand_of_an_unknown_kind_is_named_by_its_type(x):
    for call in (
        lambda: gemm(x, ones(2)),
        lambda: tiers.matmul(ones(2), x),
        lambda: tiers.prepack(x),
        lambda: tiers.quantize(x, "int8"),
        lambda: layouts.to_mk(x, "mk4", "a"),
    ):
        with pytest.raises(TypeError, match=f"must be an array of numbers, not {type(x).__name__}"):
            call()


@pytest.mark.slow
def test_torch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3)
    out = torch.empty(2, 2, dtype=torch.bfloat16)
    assert gemm(x, x.T, out=out) is out
    assert torch.equal(out, x @ x.T)
    assert_same(gemm(x, x.T), np.array(out.tolist(), as_dtype("bfloat16")))
    z = torch.tensor([1j, 2j])
    for bad, words in [
        (torch.ones(2, requires_grad=True), "detach"),
        (z.conj(), "conjugate"),
        (z.conj().imag, "resolve_neg"),
        (torch.ones(2).to_sparse(), "layout"),
        (torch.ones(2, device="meta"), "cannot be shared"),
    ]:
        with pytest.raises(TypeError, match=words):
            gemm(bad, bad)


class OnGpu:
    """An array that offers only the CUDA array interface."""

    def __init__(self, array, read_only=False):
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": array.shape,
            "strides": array.strides,
            "typestr": array.dtype.str,
            "data": (pointer(array), read_only),
        }


@pytest.fixture
def cupy():
    """The double, with the two ways in which CuPy views another library's array."""
    with double.installed() as cupy:
        copy_in = cupy.asarray

        def asarray(x, dtype=None):
            if not (found := getattr(x, "__cuda_array_interface__", {})).get("typestr"):
                return copy_in(x, dtype)
            address = found["data"][0]
            (memory,) = (m for m in cupy.state.memory if 0 <= address - m.ptr < m.bytes.size)
            pointer = double.MemoryPointer(memory, address - memory.ptr)
            view = cupy.ndarray(found["shape"], found["typestr"], pointer, found["strides"])
            return view if view.device == cupy.cuda.Device() else copy_in(view.get())

        def from_dlpack(x):
            """Like CuPy's, it ignores the capsule's flags."""
            assert x.__dlpack_device__() == (2, 0)
            try:
                capsule = x.__dlpack__(stream=None, max_version=(1, 0), copy=None)
            except TypeError:
                capsule = x.__dlpack__(stream=None)
            host = host_view(SimpleNamespace(__dlpack__=lambda **_: capsule), False)
            return cupy.ndarray(host.shape, host.dtype, asarray(OnGpu(host)).data, host.strides)

        cupy.asarray, cupy.from_dlpack = asarray, from_dlpack
        yield cupy


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_arrays_on_a_gpu_give_a_cupy_array(cupy, dtype, rng):
    a = whole(rng, (8, 8), dtype)
    x, out = cupy.asarray(a), cupy.asarray(np.zeros_like(a))
    offered = Old(x._host, device=2)
    result = gemm(OnGpu(x.T), offered)
    assert isinstance(result, cupy.ndarray)
    assert_same(result.get(), gemm(a.T, a))
    target = OnGpu(out)
    assert gemm(x, x, out=target) is target
    assert_same(out.get(), gemm(a, a))


def test_an_out_on_a_gpu_is_never_copied(cupy):
    x = cupy.asarray(ones(2, 2))
    with pytest.raises(TypeError, match="read-only"):
        gemm(x, x, out=OnGpu(x, read_only=True))
    with cupy.cuda.Device(1), pytest.raises(TypeError, match="current GPU"):
        gemm(x, x, out=OnGpu(x))


@pytest.mark.parametrize("writer", ["gemm", "matmul", "cblas_gemm"])
def test_what_may_not_be_written_on_a_gpu_is_refused_with_the_cause(cupy, writer):
    x, out = cupy.asarray(ones(2, 2)), cupy.zeros((2, 2), "float32")
    for wrapped, cause in [
        (Old(out._host), "older than version 1"),
        (read_only(out._host), "it is read-only"),
        (Copies(out._host), "exports a copy"),
        (OnGpu(out, read_only=True), "it is read-only"),
    ]:
        wrapped.device = 2
        with pytest.raises(TypeError, match=cause):
            WRITERS[writer](x, wrapped)
    assert not out.get().any()
    gemm(x, x, out=New(out._host, device=2))
    assert_same(out.get(), 2 * ones(2, 2))


def test_importing_tiers_loads_no_other_array_library():
    heavy = ["torch", "cupy", "pandas", "xarray", "dask", "opt_einsum", "ml_dtypes", "scipy"]
    code = f"import sys, tiers; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
