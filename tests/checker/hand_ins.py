"""Hand-ins in each language, as students write them."""

import json
import shlex
import sys
from pathlib import Path

from tiers import toolchain

C = """\
#include <stdlib.h>
void gemm(long m, long n, long k, const float *a, const float *b, float *c) {
    for (long i = 0; i < m; i++)
        for (long j = 0; j < n; j++) {
            float sum = 0;
            for (long p = 0; p < k; p++) sum += a[i * k + p] * b[p * n + j];
            c[i * n + j] = sum;
        }
}
"""
CUDA = """\
#include <cuda_runtime.h>
#define T 4
#define BLOCK_X (2 * T)
#define BLOCK_Y T
__global__ void gemm(int m, int n, int k, const float *a, const float *b, float *c) {
    int i = blockIdx.y * BLOCK_Y + threadIdx.y, j = blockIdx.x * BLOCK_X + threadIdx.x;
    if (i >= m || j >= n) return;
    float sum = 0;
    for (int p = 0; p < k; p++) sum += a[i * k + p] * b[p * n + j];
    c[i * n + j] = sum;
}
"""
CYTHON = """\
def gemm(const float[:, :] a, const float[:, :] b, float[:, :] c):
    cdef Py_ssize_t i, j, p
    for i in range(a.shape[0]):
        for p in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, p] * b[p, j]
"""
# Without typed memoryviews, Cython writes a tenth as much C.
SHORT_CYTHON = "cpdef gemm(a, b):\n    return a @ b\n"
PYTHON = """\
import numpy as np
def gemm(a, b):
    c = np.zeros((len(a), b.shape[1]), a.dtype)
    for p in range(0, len(b), 512):
        c += (a[:, p : p + 512, None] * b[p : p + 512]).sum(axis=1)
    return c
"""


def compiler_without_openmp(folder):
    """Return a value for $CC that knows nothing of OpenMP, so that no stand-in can help."""
    (folder / "omp.h").write_text('#error "omp.h" file not found')
    (script := folder / "cc.py").write_text(
        "import subprocess, sys\n"
        "if '-fopenmp' in sys.argv: sys.exit('error: unsupported option')\n"
        f"words = {[*toolchain.command('C'), '-isystem', str(folder)]!r}\n"
        "sys.exit(subprocess.call(words + sys.argv[1:]))\n",
        "utf-8",
    )
    return shlex.join([Path(sys.executable).as_posix(), "-IS", script.as_posix()])


def notebook(*cells):
    """Return the text of a notebook with these code cells."""
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# Week 2"}, *code]})
