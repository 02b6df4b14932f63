"""A stand-in for nvmath's cuBLASLt bindings, written from the rules in the cuBLAS manual.

Like the library it takes descriptors and addresses, and knows nothing of the tier.
"""

import ctypes
import itertools
from enum import IntEnum
from types import SimpleNamespace

import numpy as np

from gpu.cublas_double import DTYPES, require

SCRATCH_BYTES = 1024  # What its kernels need for a k of 64 or more.


class cuBLASLtError(Exception):
    def __init__(self, status):
        self.status = status


class MatmulHeuristicResult:
    def __init__(self, size=1):
        self._words = np.zeros(12 * size, np.uint64)
        self.ptr = self._words.ctypes.data

    @property
    def workspace_size(self):
        return int(self._words[8])


def _enum(name, **members):
    return IntEnum(name, members)


class Library:
    cuBLASLtError, MatmulHeuristicResult = cuBLASLtError, MatmulHeuristicResult
    MatmulDescAttribute = _enum("Desc", TRANSA=3, TRANSB=4, EPILOGUE=7, BIAS_POINTER=8)
    MatmulPreferenceAttribute = _enum(
        "Preference",
        MAX_WORKSPACE_BYTES=1,
        REDUCTION_SCHEME_MASK=3,
        **{f"MIN_ALIGNMENT_{x}_BYTES": 5 + i for i, x in enumerate("ABCD")},
    )
    Epilogue = _enum("Epilogue", DEFAULT=1, BIAS=4)
    ReductionScheme = _enum("ReductionScheme", COMPUTE_TYPE=2, MASK=7)
    # The bytes of each attribute.
    DESC_SIZES = {3: 4, 4: 4, 7: 4, 8: 8}  # noqa: RUF012
    PREFERENCE_SIZES = {1: 8, 3: 4, 5: 4, 6: 4, 7: 4, 8: 4}  # noqa: RUF012

    def __init__(self, cublas, stream):
        self._matrices, self._stream = cublas._matrices, stream
        self._numbers = itertools.count(1)
        self.descriptors, self.calls = {}, []
        #: What the search for a kernel gives: a count, or an error.
        self.finds = 1

    def create(self):
        return -1

    def matmul_desc_create(self, compute_type, scale_type):
        require(compute_type in (68, 77) and scale_type == 0, "NOT_SUPPORTED")
        return self._new({3: 0, 4: 0, 7: 1, 8: 0})

    def matrix_layout_create(self, type, rows, cols, ld):
        return self._new((type, (rows, cols), ld))

    def matmul_preference_create(self):
        return self._new({1: 0, 3: 7, 5: 256, 6: 256, 7: 256, 8: 256})

    def matmul_desc_set_attribute(self, matmul_desc, attr, buf, size_in_bytes):
        self._set(matmul_desc, attr, buf, size_in_bytes, self.DESC_SIZES)

    def matmul_preference_set_attribute(self, pref, attr, buf, size_in_bytes):
        self._set(pref, attr, buf, size_in_bytes, self.PREFERENCE_SIZES)

    def matmul_desc_destroy(self, matmul_desc):
        del self.descriptors[matmul_desc]

    def matrix_layout_destroy(self, mat_layout):
        del self.descriptors[mat_layout]

    def matmul_preference_destroy(self, pref):
        del self.descriptors[pref]

    def matmul_algo_get_heuristic(
        self, light_handle, operation_desc, adesc, bdesc, cdesc, ddesc, preference,
        requested_algo_count, heuristic_results_array, return_algo_count,
    ):  # fmt: skip
        if isinstance(self.finds, Exception):
            raise self.finds
        wishes = self.descriptors[preference]
        k = self.descriptors[adesc][1][0 if self.descriptors[operation_desc][3] else 1]
        # Its algorithm is the alignment that it counts on, and how it may add the parts of k.
        words = (ctypes.c_uint64 * 12).from_address(heuristic_results_array)
        words[0], words[1] = max(wishes[x] for x in (5, 6, 7, 8)), wishes[3]
        words[8] = min(wishes[1], SCRATCH_BYTES) * (k >= 64)
        ctypes.c_int.from_address(return_algo_count).value = self.finds

    def matmul(
        self, light_handle, compute_desc, alpha, a, adesc, b, bdesc, beta, c, cdesc, d, ddesc,
        algo, workspace, workspace_size_in_bytes, stream,
    ):  # fmt: skip
        options, words = self.descriptors[compute_desc], (ctypes.c_uint64 * 12).from_address(algo)
        require(stream == self._stream().ptr, "INVALID_VALUE: not the current stream")
        require((a | b | c | d) % words[0] == 0, "NOT_SUPPORTED: less aligned than promised")
        require(workspace_size_in_bytes >= words[8], "INVALID_VALUE: too little workspace")
        if words[8]:
            require(workspace % 256 == 0, "INVALID_VALUE: the workspace is not aligned")
            self._matrices(workspace, 3, (words[8], 1), words[8], 0, 1)[...] = 0

        def matrix(address, layout):
            return self._matrices(address, *self.descriptors[layout], 0, 1)[0]

        x, y, out = matrix(a, adesc), matrix(b, bdesc), matrix(d, ddesc)
        x, y = (z.astype("f").T if options[i] else z.astype("f") for z, i in ((x, 3), (y, 4)))
        alpha, beta = (ctypes.c_float.from_address(z).value for z in (alpha, beta))
        require(beta == 0 and (len(x), y.shape[1]) == out.shape, "INVALID_VALUE")
        half = len(y) // 2
        parts = (x[:, :half] @ y[:half], x[:, half:] @ y[half:])
        sums = alpha * sum(z if words[1] == 2 else z.astype(out.dtype).astype("f") for z in parts)
        epilogue, code = options[7], self.descriptors[ddesc][0]
        if epilogue & 4:
            sums += self._matrices(options[8], code, (len(out), 1), len(out), 0, 1)[0].astype("f")
        out[...] = sums.astype(DTYPES[code])
        self.calls.append(SimpleNamespace(epilogue=self.Epilogue(epilogue).name, stream=stream))

    def _new(self, descriptor):
        self.descriptors[number := next(self._numbers)] = descriptor
        return number

    def _set(self, descriptor, attribute, address, size, sizes):
        require(size == sizes[attribute], "INVALID_VALUE: the wrong size for this attribute")
        value = int.from_bytes(ctypes.string_at(address, size), "little")
        self.descriptors[descriptor][attribute] = value
