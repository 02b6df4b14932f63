/* The contract between the five loops, the packing functions and the kernels. Strides are in bytes,
   and nothing needs to be aligned. */
#pragma once
#include <stdlib.h>

#include "tiers/core/product/product.h"

/* A kernel computes c = a @ b, or c += a @ b if `accumulate`, and touches nothing outside these
   three small matrices. Their rows are `stride` apart, and those of b and c are contiguous. For
   dot products it is the columns of b that are contiguous, and `b_stride` apart. */
typedef struct {
    ptrdiff_t rows, cols, depth; /* at most mr, at most nr, and at most kc */
    const char *a, *b;
    char *c;
    ptrdiff_t a_stride, b_stride, c_stride;
    ptrdiff_t a_step, b_step; /* to the next column of a, and to the next sliver of b */
    int accumulate;
    ptrdiff_t i, j, p; /* where it lies in the whole product: row, column and step of k */
    void *context;     /* whatever the caller of the loops wants its kernel to know */
} Tile;

typedef void (*KernelFn)(const Tile *tile);

/* a or b, where the caller keeps it. A sliver of b is nr neighbouring columns. */
typedef struct {
    Matrix matrix;
    Matrix zero_point;                     /* subtracted from every element, if present */
    ptrdiff_t sliver_width, sliver_stride; /* if it is prepacked */
    ptrdiff_t nr;                          /* the columns in one `step` of a Packed */
    BlockFormat block_format;              /* if it is a BlockQuantized */
} Operand;

/* Where the kernel finds a block of an operand: `stride` leads to the next row, and `step` to the
   next column of a or the next sliver of b. */
typedef struct {
    const char *data;
    ptrdiff_t stride, step;
} Packed;

/* Packing brings the block at (i, j) into a kernel's layout. It may use `buffer` to do so. */
typedef Packed (*PackFn)(const Operand *x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
                         ptrdiff_t cols, char *buffer);

typedef struct {
    ptrdiff_t mr, nr;     /* a tile of the result, in registers */
    ptrdiff_t mc, kc, nc; /* a panel of a is mc x kc, and a block of b is kc x nc */
} BlockSizes;

/* What one call of the loops covers: the rows from top to bottom, the columns from left to right,
   and the steps of k from front to back. Each range leaves out its end. */
typedef struct {
    ptrdiff_t top, bottom, left, right, front, back;
} Region;

/* The loops compute c = a @ b with these block sizes, packing functions, kernel and buffers. */
typedef struct {
    const Operand *a, *b;
    const Matrix *c;
    BlockSizes sizes;
    PackFn pack_a, pack_b;
    KernelFn kernel;
    char *a_buffer, *b_buffer;
    void *context; /* passed on to the kernel */
} Loops;

enum {
    CACHE_LINE = 64,
    DEPTH_SLACK = 16,       /* A packed row or sliver may run this many elements past its depth. */
    BUFFER_LIMIT = 8 << 20, /* A thread's three buffers hold at most this much each, on average. */
    LONGEST_SLIVER = 128 << 10, /* More bytes lost 10 to 17% on an Emerald Rapids, even in L2. */
};

/* Ask for `count` cache lines, `stride` apart, and go on without waiting. Any address will do. */
static inline void prefetch(const char *first, ptrdiff_t count, ptrdiff_t stride) {
    for (ptrdiff_t line = 0; line < count; line++) __builtin_prefetch(first + line * stride, 0, 2);
    /* GCC drops a call of a function that only prefetches, since it has no effect. This has one. */
    __asm__ volatile("");
}

static inline ptrdiff_t ceil_div(ptrdiff_t x, ptrdiff_t unit) { return (x + unit - 1) / unit; }
static inline ptrdiff_t round_up(ptrdiff_t x, ptrdiff_t unit) { return ceil_div(x, unit) * unit; }

/* Round down to a multiple of `unit`, but not to 0. */
static inline ptrdiff_t round_down(ptrdiff_t x, ptrdiff_t unit) {
    return x < unit ? unit : x / unit * unit;
}

/* The block size, at most `limit`, that cuts `size` into blocks nearly alike. */
static inline ptrdiff_t even_step(ptrdiff_t size, ptrdiff_t limit, ptrdiff_t unit) {
    if (size <= limit) return size;
    const ptrdiff_t even = round_up(ceil_div(size, ceil_div(size, limit)), unit);
    return even < limit ? even : limit;
}

/* Packed rows lie an odd number of cache lines apart, so that they use different cache sets. */
static inline ptrdiff_t padded_row_bytes(ptrdiff_t depth, ptrdiff_t element_bytes) {
    return (ceil_div((depth + DEPTH_SLACK) * element_bytes, CACHE_LINE) | 1) * CACHE_LINE;
}
