"""An example of each form that a hand-in may take, and a wrong twin of each."""

from typing import NamedTuple


class Example(NamedTuple):
    """The twin has `new` in place of `old`."""

    file: str
    text: str
    form: str
    old: str
    new: str
    cause: str
    multiple_of: int = 1

    @property
    def twin(self):
        assert self.text.count(self.old) == 1
        return self.text.replace(self.old, self.new)


SQUARE = """\
const char *about = "blocked { by 8";
#define MIN(x, y) ((x) < (y) ? (x) : (y))
static void block(int ld, int rows, int columns, int depth, double *a, double *b, double *c) {
    for (int j = 0; j < columns; j++)
        for (int p = 0; p < depth; p++)
            for (int i = 0; i < rows; i++) c[i + j * ld] += a[i + p * ld] * b[p + j * ld];
}
void square_dgemm(int n, double *a, double *b, double *c) {
    for (int p = 0; p < n; p += 8) block(n, n, n, MIN(8, n - p), a + p * n, b + p, c);
}
"""
LEADING = """\
#include <assert.h>
#define AT(x, i, j) x[(j) * ld##x + (i)]
void my_product(int m, int n, int k, double *a, int lda, double *b, int ldb, double *c, int ldc) {
    assert(lda >= m && ldb >= k && ldc >= m);
    for (int j = 0; j < n; j++)
        for (int p = 0; p < k; p++)
            for (int i = 0; i < m; i++) AT(c, i, j) += AT(a, i, p) * AT(b, p, j);
}
"""
SCALARS = """\
#include <stddef.h>
typedef float real;
void sgemm(size_t M, size_t N, size_t K, real alpha, const real *restrict A, size_t lda,
           const real *restrict B, size_t ldb, real beta, real *restrict C, size_t ldc) {
    for (size_t i = 0; i < M; i++) {
        for (size_t j = 0; j < N; j++) C[i * ldc + j] *= beta;
        for (size_t p = 0; p < K; p++)
            for (size_t j = 0; j < N; j++)
                C[i * ldc + j] += alpha * A[i * lda + p] * B[p * ldb + j];
    }
}
"""
CPP = """\
#include <algorithm>
namespace course {
template <typename T>
void multiply(const T *left, const T *right, T *out, long rows, long inner, long columns,
              int tile = 4) {
    std::fill_n(out, rows * columns, T{});
    for (long i = 0; i < rows; i++)
        for (long p = 0; p < inner; p++)
            for (long j = 0; j < columns; j++)
                out[i * columns + j] += left[i * inner + p] * right[p * columns + j];
}
}
"""
WITH_MAIN = """\
#include <stdio.h>
#include "sizes.h"
#if 0
void gemm(int n) {
#endif
void naive(count n, float *c, float *a, float *b) { c[0] = a[0] * b[0]; }
int matmul(count n, float out[n][n], float x[n][n], float y[n][n]) {
    for (count i = 0; i < n; i++) {
        for (count j = 0; j < n; j++) out[i][j] = 0;
        for (count p = 0; p < n; p++)
            for (count j = 0; j < n; j++) out[i][j] += x[i][p] * y[p][j];
    }
    return 0;
}
int main(void) {
    float a[1][1] = {{2}}, c[1][1];
    return printf("%d %f\\n", matmul(1, c, a, a), seconds());
}
"""
ROWS = """\
void allocate(int n, double ***a, double ***b, double ***c) {}
void initMatrices(int n, double **a, double **b, double **c) {}
void multiply(int rows, int inner, int columns, const double *const *a, double *b[], double **c) {
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) {
            c[i][j] = 0;
            for (int p = 0; p < inner; p++) c[i][j] += a[i][p] * b[p][j];
        }
}
"""
#: The neighbours of the examples.
HEADERS = {
    "sizes.h": "#pragma once\ntypedef unsigned count;\ndouble seconds(void);\n",
    "tiled.cuh": """\
#pragma once
#include <cuda_runtime.h>
template <int T, typename Real>
__global__ void __launch_bounds__(T * T)
tiled(int M, int N, int K, Real alpha, const Real *A, const Real *B, Real beta, Real *C) {
    __shared__ Real a[T][T], b[T][T];
    const uint y = threadIdx.x / T, x = threadIdx.x % T;
    const uint i = blockIdx.x * T + y, j = blockIdx.y * T + x;
    Real sum = 0;
    for (int p0 = 0; p0 < K; p0 += T) {
        a[y][x] = i < M && p0 + x < K ? A[i * K + p0 + x] : 0;
        b[y][x] = j < N && p0 + y < K ? B[(p0 + y) * N + j] : 0;
        __syncthreads();
        for (int p = 0; p < T; p++) sum += a[y][p] * b[p][x];
        __syncthreads();
    }
    if (i < M && j < N) C[i * N + j] = alpha * sum + beta * C[i * N + j];
}
""",
}
LISTS = """\
def gemm(a, b):
    if not a or not b:
        raise ValueError("an empty matrix")
    return [[sum(x * y for x, y in zip(row, column)) for column in zip(*b)] for row in a]
"""
CYTHON = """\
def gemm(double[:, :] a, double[:, :] b, double[:, :] c):
    cdef Py_ssize_t i, j, p
    cdef double total
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0
            for p in range(a.shape[1]):
                total += a[i, p] * b[p, j]
            c[i, j] = total
"""
KERNEL = """\
#include <cassert>
#include <cstdio>
#include <cuda_runtime.h>
#include <iostream>
using namespace std;
void report(cudaError_t error) { cerr << cudaGetErrorString(error); }
#define CHECK(call) report(call)
__global__ void product(const double *d_A, const double *d_B, double *d_C, int N) {
    const uint i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N || j >= N) return;
    double sum = 0;
    for (int p = 0; p < N; p++) sum += d_A[i * N + p] * d_B[p * N + j];
    d_C[i * N + j] = sum;
}
void on_cpu(const double *a, const double *b, double *c, int n) { c[0] = a[0] * b[0]; }
int main() {
    /* Two lines
       of comment. */
    cudaDeviceProp about;
    CHECK(cudaGetDeviceProperties(&about, 0));
    product<<<1, dim3(16, 16)>>>(nullptr, nullptr, nullptr, 0);
}
"""
LAUNCHER = """\
#include <cstdio>
#include <cublas_v2.h>
#include <stdexcept>
#include "tiled.cuh"
#define UP(x, y) (((x) + (y) - 1) / (y))
void run_cublas(cublasHandle_t handle) { cublasDestroy(handle); }
void run_tiled(int M, int N, int K, float alpha, float *A, float *B, float beta, float *C,
               cudaStream_t stream) {
    const int T = 8;
    if (M < 0) throw std::invalid_argument("a negative size");
    dim3 gridDim(UP(M, T), UP(N, T));
    dim3 blockDim(T * T);
    if (M < 1 << 30) tiled<T>
        <<<gridDim, blockDim, 0, stream>>>(M, N, K, alpha, A, B, beta, C);
    if (cudaGetLastError() != cudaSuccess) printf("failed\\n");
}
"""
COPIES = """\
__global__ void gemm(const float *a, const float *b, float *c, int m, int n, int k) {
    for (int at = threadIdx.x; at < m * n; at += blockDim.x)
        for (int p = 0; p < k; p++) c[at] += a[at / n * k + p] * b[p * n + at % n];
}
extern "C" void solve(const float *a, const float *b, float *c, int m, int n, int k) {
    float *sums;
    cudaMalloc((void **)&sums, m * n * sizeof(float));
    cudaMemset(sums, 0, m * n * sizeof(float));
    gemm<<<1, 32>>>(a, b, sums, m, n, k);
    cudaMemcpy(c, sums, m * n * sizeof(float), cudaMemcpyDeviceToHost);
    cudaFree(sums);
}
"""
# A thread has 4 x 4 elements, and no macro says so.
PUZZLE = """\
extern "C" __global__ void run(const float* a, const float* b, float* c, int m, int n, int k) {
    for (int i = blockIdx.y * 64 + threadIdx.y; i < blockIdx.y * 64 + 64; i += 16)
        for (int j = blockIdx.x * 64 + threadIdx.x; j < blockIdx.x * 64 + 64; j += 16) {
            float sum = 0;
            for (int p = 0; p < k; p++) sum += a[i * k + p] * b[p * n + j];
            c[i * n + j] = sum;
        }
}
"""

QUICK = {
    "one size": Example(
        *("a.c", SQUARE, "square_dgemm(n, a, b, c), float64, column-major, adds"),
        *("p < n; p += 8", "p + 8 <= n; p += 8", "ragged edge"),
    ),
    "leading dimensions": Example(
        "a.c",
        LEADING,
        "my_product(m, n, k, a, lda, b, ldb, c, ldc), float64, column-major, adds",
        *("AT(b, p, j)", "b[j * k + p]", "ignored leading dimension"),
    ),
    "alpha and beta": Example(
        "a.c",
        SCALARS,
        "sgemm(m, n, k, alpha, a, lda, b, ldb, beta, c, ldc), float32, row-major",
        *("*= beta", "*= beta ? beta : 1", "alpha and beta"),
    ),
    "main and header": Example(
        *("a.c", WITH_MAIN, "matmul(n, c, a, b), float32, row-major, assigns"),
        *("out[i][j] +=", "out[i][j] =", "lost terms"),
    ),
}
SLOW = {
    **{
        f"pointers to rows in {file}": Example(
            *(file, ROWS, "multiply(m, k, n, a, b, c), float64, row-major, assigns"),
            *("i < rows;", "i < (rows + 3) / 4 * 4;", "ragged edge"),
        )
        for file in ("a.c", "a.cpp")
    },
    "C++": Example(
        *("a.cpp", CPP, "multiply(a, b, c, m, k, n), float32, row-major, assigns"),
        *("left[i * inner", "left[i * columns", "mixed-up sizes"),
    ),
    "lists": Example(
        *("a.py", LISTS, "gemm(a, b), float32, lists"),
        *("zip(row, column)", "zip(row[:16], column)", "second cache block"),
    ),
    "Cython": Example(
        *("a.pyx", CYTHON, "gemm(a, b, c), float64, arrays"),
        *("double total", "float total", "lost precision"),
    ),
    "kernel and main": Example(
        "a.cu",
        KERNEL,
        "product(a, b, c, n), float64, row-major, assigns, 16 x 16 threads for each 16 x 16 of c",
        *("i >= N || j >= N", "i >= N", "ragged edge"),
    ),
    "launcher": Example(
        "a.cu",
        LAUNCHER,
        "run_tiled(m, n, k, alpha, a, b, beta, c), float32, row-major, a host function",
        *("UP(N, T)", "N / T", "ragged edge"),
    ),
    "copies": Example(
        *("a.cu", COPIES, "solve(a, b, c, m, n, k), float32, row-major, assigns, a host function"),
        *("cudaMemset(sums, 0, m * n * sizeof(float));", "", "uninitialised sums"),
    ),
    "puzzle": Example(
        "a.cu",
        PUZZLE,
        "run(a, b, c, m, n, k), float32, row-major, assigns, 16 x 16 threads for each 64 x 64 of c",
        *("p < k;", "p < k - 1;", "wrong values", 64),
    ),
}
