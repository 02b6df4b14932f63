"""Right kernels, each with one fault of speed. Sizes are multiples of 96."""

from pathlib import Path

SOLUTIONS = Path(__file__).parents[2] / "notebooks/solutions/track"
START = """
#include <stdlib.h>
#include <string.h>
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4)));
#define FOR(i, end, step) for (long i = 0; i < (end); i += step)
#define EACH(i, end) _Pragma("GCC unroll 64") FOR(i, end, 1)
void gemm(long m, long n, long k, const float *a, const float *b, float *c) {
    memset(c, 0, m * n * sizeof(float));
"""
COLUMNS = "FOR(i, m, 1) FOR(j, n, 1) FOR(p, k, 1) c[i * n + j] += a[i * k + p] * b[p * n + j];"
ROWS = """
    FOR(i, m, 1) FOR(p, k, 1) {
        float x = a[i * k + p];
        FOR(j, n, LANES) *(vec *)(c + i * n + j) += x * *(vec *)(b + p * n + j);
    }"""
DOTS = """
    float *t = malloc(n * k * sizeof(float));
    FOR(p, k, 1) FOR(j, n, 1) t[j * k + p] = b[p * n + j];
    FOR(i, m, 1) FOR(j, n, 1) {
        float sum = 0;
        FOR(p, k, 1) sum += a[i * k + p] * t[j * k + p];
        c[i * n + j] = sum;
    }
    free(t);"""
SCALAR_ROWS = """
    FOR(i, m, 1) FOR(p, k, 1) FOR(j, n, 1) {
        c[i * n + j] += a[i * k + p] * b[p * n + j];
        __asm__ volatile("" ::: "memory");
    }"""
# Blocks of k are 4 deep, and unrolled. So the hot loop runs along C, and stays in one place in A.
SHALLOW = """
    FOR(q, k, 4) FOR(i, m, 6) FOR(j, n, LANES) {
        vec sums[6] = {0};
        EACH(p, 4) EACH(r, 6) sums[r] += a[(i + r) * k + q + p] * *(vec *)(b + (q + p) * n + j);
        EACH(r, 6) *(vec *)(c + (i + r) * n + j) += sums[r];
    }"""


def tiles(rows, vectors, gap=0):
    """Return a loop over tiles. The rows of b's packed sliver lie `gap` floats apart."""
    return f"""
    long width = {vectors} * LANES, ld = width + {gap};
    float *t = aligned_alloc(64, k * ld * sizeof(float));
    FOR(j, n, width) FOR(i, m, {rows}) {{
        if (i == 0) FOR(p, k, 1) memcpy(t + p * ld, b + p * n + j, width * sizeof(float));
        vec sums[{rows}][{vectors}] = {{0}};
        FOR(p, k, 1) {{
            vec row[{vectors}];
            EACH(v, {vectors}) row[v] = *(vec *)(t + p * ld + v * LANES);
            EACH(r, {rows}) EACH(v, {vectors}) sums[r][v] += a[(i + r) * k + p] * row[v];
        }}
        EACH(r, {rows}) EACH(v, {vectors}) *(vec *)(c + (i + r) * n + j + v * LANES) = sums[r][v];
    }}
    free(t);"""


def source(body):
    """Return a whole file."""
    return f"{START}{body}\n}}\n"
