/* The contract between the five loops and the code that is compiled for each instruction set.
   Strides are in bytes, and nothing needs to be aligned. */
#pragma once
#include <stdlib.h>

#include "tiers/core/product/product.h"

/* A kernel computes c = a @ b, or c += a @ b if `accumulate`, and touches nothing outside these
   three small matrices. Their rows are `stride` apart, and those of b and c are contiguous. For
   the kernels of paths/dots.h it is the columns of b that are contiguous, and `b_stride` apart. */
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
    ptrdiff_t nr;                          /* the columns in one `step` of a Block */
    BlockFormat block_format;
} Operand;

/* A block of an operand as the kernel will read it: `stride` leads to the next row, and `step`
   to the next column of a or the next sliver of b. */
typedef struct {
    const char *data;
    ptrdiff_t stride, step;
} Block;

/* Packing brings the block at (i, j) into a kernel's layout. It may use `buffer` to do so. */
typedef Block (*PackFn)(const Operand *x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
                        ptrdiff_t cols, char *buffer);

/* Finishing turns complete sums into the elements of the result at (i, j). */
typedef void (*FinishFn)(const Product *product, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
                         ptrdiff_t cols, const char *sums, ptrdiff_t stride);

/* A family is the kernels and packing functions for one format of packed numbers, and all that the
   planner must know about them. A set of dtypes has the bit 1 << code for each. */
typedef struct {
    int sums;             /* the dtype of its sums */
    unsigned takes;       /* the dtypes of operands that it multiplies without loss */
    int low_bytes;        /* it also takes any integers, for a result of at most this many bytes */
    unsigned in_place;    /* the dtypes that its kernels can read without conversion */
    double cost;          /* the time of a multiply-add, where float32's is 1 */
    int mr, nr;           /* its tile */
    int lanes;            /* the columns in one vector of sums */
    int a_bytes, b_bytes; /* of one packed element */
    int group;            /* steps of k that are read together: packing pads k with zeros */
    int plain_slivers;    /* whether the micro-kernel can run on unpacked arrays of an `in_place`
                             dtype: a b with contiguous rows, and an a with any strides */
    int least_rows;       /* a product with fewer rows or columns does not repay its packing */
    int few_rows;         /* up to this many, `stream` and `dots` are quicker than packing */
    int dot_rows;         /* the rows that `dots` takes at once */

    /* A kernel that the family lacks is null. All but the first two are in paths/. */
    KernelFn tile;              /* the micro-kernel */
    KernelFn whole_tile;        /* its code for a full mr x nr tile, which lessons disassemble */
    KernelFn strips;            /* many tiles: any number of rows and columns */
    KernelFn stream;            /* the same, on plain rows of b and any strides of a */
    KernelFn one_row;           /* the same, for one row */
    KernelFn narrow;            /* like `stream`, if the last vector is half full at most */
    KernelFn few_sums;          /* the same, for a result of a few vectors */
    KernelFn fetching_tile, fetching_strips, fetching_sums; /* with prefetches, where those pay */
    KernelFn overlap[DT_COUNT]; /* like `strips`, but it packs b, of this dtype, as it goes */
    KernelFn overlap_in_order[DT_COUNT]; /* the same, for a few rows by a prepacked b */
    KernelFn dots;              /* up to `dot_rows` rows by any number of contiguous columns */
    KernelFn dot;               /* one row by one contiguous column */
    KernelFn far_dot;           /* the same, for vectors that L2 cannot hold */
    KernelFn strided_dot;       /* the same, with any strides */
    KernelFn row_streams, column_streams; /* `one_row` and one row's `dots`, as long streams */
    KernelFn sliver_streams[DT_COUNT];    /* the same, for one or two rows by a prepacked b */
    PackFn pack_rows, pack_slivers, pack_columns; /* from any dtype and any strides */
} Family;

enum {
    MAX_FAMILIES = 16,
    MOST_FEW_SUMS = 4, /* vectors in the result of `few_sums` */
    /* Kernels that keep their buffers on the stack have these limits: */
    OVERLAP_DEPTH = 256,  /* steps of k */
    NARROW_DEPTH = 512,   /* steps of k, where a complex one counts twice */
    ACROSS_ELEMENTS = 25, /* in any one matrix */
    ITEM_BYTES = 8192,    /* in any one matrix, as sums */
    SCALAR_TERMS = 64,    /* m * n * k */
};

/* A kernel of tiny.pyx. It computes `first`, and the items of the batch after it on `axis`. */
typedef void (*BatchFn)(const Product *first, const Axis *axis, FinishFn finish);
typedef void (*AddFn)(char *to, const char *from, ptrdiff_t bytes);

/* Everything that is compiled for one instruction set. */
typedef struct {
    int count;
    Family family[MAX_FAMILIES];
    Family block_floats, block_integers; /* for quantized weights: see paths/block_*.h */
    FinishFn finish[DT_COUNT][DT_COUNT]; /* by the dtype of the sums, then that of the epilogue */
    /* These are described in paths/. The arrays go by the dtype of the sums. */
    BatchFn across[DT_COUNT], pixels[DT_COUNT], items[DT_COUNT], scalars[DT_COUNT];
    AddFn add_sums[DT_COUNT];
    void (*mirror)(const Matrix *out, ptrdiff_t left, ptrdiff_t right, int hermitian);
    int (*count_bits)(const Matrix *x, ptrdiff_t rows, ptrdiff_t cols, int enough);
    /* Run `rounds` of multiply-adds that touch no memory, and return the operations done. */
    double (*peak[2])(long rounds);
} Table;

/* Whether the sums need more than a conversion to become the result. */
static inline int has_epilogue(const Product *product) {
    const Matrix *x = product->matrix;
    return (product->alpha.real != 1 && product->alpha.integer != 1) || product->alpha.imag != 0 ||
           x[ROLE_C].data || x[ROLE_BIAS].data || product->activation || x[ROLE_A_SCALE].data ||
           x[ROLE_B_SCALE].data;
}

/* Whether memory runs down the columns. The planner and the packers must agree on this. */
static inline int is_column_major(const Matrix *x) {
    return x->row_stride && labs(x->row_stride) < labs(x->col_stride);
}

/* A packed row or sliver may run DEPTH_SLACK elements past its depth. */
enum { CACHE_LINE = 64, DEPTH_SLACK = 16 };

/* Ask for `count` cache lines, `stride` apart, and go on without waiting. Any address will do. */
static inline void prefetch(const char *first, ptrdiff_t count, ptrdiff_t stride) {
    for (ptrdiff_t line = 0; line < count; line++) __builtin_prefetch(first + line * stride, 0, 2);
    /* GCC drops a call of a function that only prefetches, since it has no effect. This has one. */
    __asm__ volatile("");
}

/* Packed rows lie an odd number of cache lines apart, so that they use different cache sets. */
static inline ptrdiff_t padded_row_bytes(ptrdiff_t depth, ptrdiff_t element_bytes) {
    return (((depth + DEPTH_SLACK) * element_bytes + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE;
}
