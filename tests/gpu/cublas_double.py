"""A stand-in for CuPy's cuBLAS bindings, written from the rules in the cuBLAS manual.

It knows nothing of NumPy's strides or of the tier: only addresses, column-major matrices and
leading dimensions. Where cuBLAS is allowed to lose precision, it does.
"""

import ctypes
from typing import NamedTuple

import ml_dtypes
import numpy as np

CONSTANTS = {
    **{"CUBLAS_OP_N": 0, "CUBLAS_OP_T": 1, "CUBLAS_OP_C": 2, "CUBLAS_GEMM_DEFAULT": -1},
    **{"CUBLAS_POINTER_MODE_HOST": 0, "CUBLAS_DEFAULT_MATH": 0},
    **{"CUBLAS_COMPUTE_16F": 64, "CUBLAS_COMPUTE_32F": 68, "CUBLAS_COMPUTE_64F": 70},
    **{"CUBLAS_COMPUTE_32I": 72, "CUBLAS_COMPUTE_32F_FAST_TF32": 77},
}
DISALLOW_REDUCED_PRECISION_REDUCTION = 16
TYPES = {
    "CUDA_R_32F": (0, np.float32),
    "CUDA_R_64F": (1, np.float64),
    "CUDA_R_16F": (2, np.float16),
    "CUDA_R_8I": (3, np.int8),
    "CUDA_C_32F": (4, np.complex64),
    "CUDA_C_64F": (5, np.complex128),
    "CUDA_R_32I": (10, np.int32),
    "CUDA_R_16BF": (14, ml_dtypes.bfloat16),
}
DTYPES = {code: np.dtype(kind) for code, kind in TYPES.values()}
# (compute type, the type of A and B, that of C): the type of alpha and beta.
SUPPORTED = {
    (64, "float16", "float16"): "float16",
    (72, "int8", "int32"): "int32",
    (68, "int8", "float32"): "float32",
    **{(68, x, y): "float32" for x in ("float16", "bfloat16") for y in (x, "float32")},
    **{(compute, x, x): x for compute in (68, 77) for x in ("float32", "complex64")},
    **{(70, x, x): x for x in ("float64", "complex128")},
}


class CUBLASError(RuntimeError):
    pass


class Call(NamedTuple):
    operations: str
    sizes: tuple
    addresses: tuple
    leading: tuple
    batch: int
    compute: int
    handle: int


class Library:
    def __init__(self, buffers, current_handle, stream, device):
        self.buffers, self.current_handle, self.stream = buffers, current_handle, stream
        self.device = device
        self.math_modes, self.pointer_modes, self.calls = {}, {}, []

    def getMathMode(self, handle):
        return self.math_modes.get(handle, 0)

    def setMathMode(self, handle, mode):
        self.math_modes[handle] = mode

    def getPointerMode(self, handle):
        return self.pointer_modes.get(handle, 0)

    def setPointerMode(self, handle, mode):
        self.pointer_modes[handle] = mode

    def gemmEx(
        self, handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta,
        C, Ctype, ldc, computeType, algo,
    ):  # fmt: skip
        self.gemmStridedBatchedEx(
            handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B, Btype, ldb, 0, beta,
            C, Ctype, ldc, 0, 1, computeType, algo,
        )  # fmt: skip

    def gemmStridedBatchedEx(
        self, handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb,
        strideB, beta, C, Ctype, ldc, strideC, batchCount, computeType, algo,
    ):  # fmt: skip
        if any(not -(2**31) <= x < 2**31 for x in (m, n, k, lda, ldb, ldc, batchCount)):
            raise OverflowError("value too large to convert to int")
        if self.stream().is_capturing():
            raise NotImplementedError("CuPy does not call cuBLAS during a stream capture")
        require(handle == self.current_handle(), "NOT_INITIALIZED: the handle of another GPU")
        require(self.getPointerMode(handle) == 0, "EXECUTION_FAILED: alpha is not on the GPU")
        require(min(m, n, k, batchCount) >= 0, "INVALID_VALUE: a negative size")
        require({transa, transb} <= {0, 1, 2} and algo == -1, "INVALID_VALUE: an unknown option")
        key = (computeType, DTYPES[Atype].name, DTYPES[Ctype].name)
        require(Atype == Btype and key in SUPPORTED, f"NOT_SUPPORTED: {key}")
        if key[1] == "int8":
            steps = (A, B, lda, ldb, strideA, strideB)
            require(all(x % 4 == 0 for x in steps), "NOT_SUPPORTED: int8 must be 4-byte aligned")
            # The manual asks this only of the tensor cores, but some versions have no other way.
            regular = (transa, transb) == (1, 0) and m % 4 == k % 4 == ldc % 4 == 0
            require(regular, "NOT_SUPPORTED: int8 must be TN, with m and k in fours")

        a = self._matrices(A, Atype, (k, m) if transa else (m, k), lda, strideA, batchCount)
        b = self._matrices(B, Btype, (n, k) if transb else (k, n), ldb, strideB, batchCount)
        c = self._matrices(C, Ctype, (m, n), ldc, strideC, batchCount)
        require(batchCount <= 1 or strideC, "INVALID_VALUE: the results overlap")
        operations = "NTC"[transa] + "NTC"[transb]
        self.calls.append(
            Call(operations, (m, n, k), (A, B, C), (lda, ldb, ldc), batchCount, computeType, handle)
        )

        scalar = np.dtype(SUPPORTED[key])
        alpha, beta = (
            np.frombuffer(ctypes.string_at(x, scalar.itemsize), scalar)[0] for x in (alpha, beta)
        )
        with np.errstate(all="ignore"):
            a, b = (_operand(x, op, scalar, computeType) for x, op in ((a, transa), (b, transb)))
            split = (
                c.itemsize == 2
                and not self.getMathMode(handle) & DISALLOW_REDUCED_PRECISION_REDUCTION
            )
            sums = _scaled(alpha, _product(a, b, c.dtype if split else None))
            c[...] = sums + _scaled(beta, c.astype(scalar)) if beta else sums

    def _matrices(self, address, code, shape, leading, stride, count):
        """View a batch of column-major matrices, which must lie in one allocation on this GPU."""
        dtype, size = DTYPES[code], DTYPES[code].itemsize
        has_dtype = dtype.name != "bfloat16" or int(self.device().compute_capability) >= 80
        require(has_dtype, "ARCH_MISMATCH: bfloat16 needs compute capability 8.0")
        require(leading >= max(1, shape[0]), "INVALID_VALUE: a leading dimension is too small")
        require(address % size == 0 and stride >= 0, "INVALID_VALUE: a bad address or stride")
        for buffer in self.buffers():
            offset = address - buffer.ctypes.data
            if 0 <= offset < buffer.size:  # NumPy checks the other end.
                strides = (stride * size, size, leading * size)
                return np.ndarray((count, *shape), dtype, buffer, offset, strides)
        raise CUBLASError("CUBLAS_STATUS_EXECUTION_FAILED: not an address on this GPU")


def require(condition, status):
    if not condition:
        raise CUBLASError(f"CUBLAS_STATUS_{status}")


def _operand(x, operation, dtype, compute):
    x = np.ascontiguousarray(x.swapaxes(1, 2) if operation else x, dtype)
    if compute == 77:  # TF32 keeps 10 bits of the fraction.
        x = (x.view(np.uint32) & 0xFFFFE000).view(dtype)
    return x.conj() if operation == 2 else x


def _product(a, b, parts):
    """If `parts` is a dtype, split k in two and round each half's sums to it."""
    if a.dtype == np.int32:  # Tensor cores may saturate.
        return (a.astype(np.int64) @ b).clip(-(2**31), 2**31 - 1).astype(np.int32)
    if parts is None:
        return np.einsum("bik,bkj->bij", a, b)
    half = a.shape[2] // 2
    halves = (a[..., :half] @ b[:, :half], a[..., half:] @ b[:, half:])
    return sum(x.astype(parts).astype(a.dtype) for x in halves)


def _scaled(factor, x):
    return x if factor == 1 else factor * x
