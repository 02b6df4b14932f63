/* Makes a learner's kernel, which knows only whole tiles of MR x NR, fit the five loops. */
#include <string.h>

#include "tiers/packed/lesson/contract.h"

/* c += a @ b, where a is MR x depth and b is depth x NR. Rows are lda, ldb and ldc floats apart. */
typedef void (*LabKernel)(long depth, const float *a, long lda, const float *b, long ldb,
                          float *c, long ldc);
LabKernel lab_kernel;

enum { FLOAT = sizeof(float), EDGE_DEPTH = 64 };

/* A tile at an edge is too small. Copy it into a whole one that is padded with zeros. */
static void lab_edge(const Tile *t) {
    float a[MR][EDGE_DEPTH] = {{0}}, b[EDGE_DEPTH][NR] = {{0}}, c[MR][NR] = {{0}};
    for (long start = 0; start < t->depth; start += EDGE_DEPTH) {
        long depth = t->depth - start < EDGE_DEPTH ? t->depth - start : EDGE_DEPTH;
        for (long i = 0; i < t->rows; i++)
            memcpy(a[i], t->a + i * t->a_stride + start * FLOAT, depth * FLOAT);
        for (long p = 0; p < depth; p++)
            memcpy(b[p], t->b + (start + p) * t->b_stride, t->cols * FLOAT);
        lab_kernel(depth, a[0], EDGE_DEPTH, b[0], NR, c[0], NR);
    }
    for (long i = 0; i < t->rows; i++)
        for (long j = 0; j < t->cols; j++) ((float *)(t->c + i * t->c_stride))[j] += c[i][j];
}

void lab_tile(const Tile *t) {
    const int whole = t->rows == MR && t->cols == NR;
    if (!t->accumulate)
        for (long i = 0; i < t->rows; i++) {
            if (whole) memset(t->c + i * t->c_stride, 0, NR * FLOAT); /* A few vector stores. */
            else memset(t->c + i * t->c_stride, 0, t->cols * FLOAT);
        }
    if (!whole) lab_edge(t);
    else
        lab_kernel(t->depth, (const float *)t->a, t->a_stride / FLOAT, (const float *)t->b,
                   t->b_stride / FLOAT, (float *)t->c, t->c_stride / FLOAT);
}
