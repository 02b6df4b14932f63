/* A matrix product as plain data, so that compiled tiers can work on it without the GIL. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "codes.h"

/* The parts that a matrix can play. Scales and zero points belong to quantized operands. */
enum {
    ROLE_A, ROLE_B, ROLE_OUT, ROLE_C, ROLE_BIAS,
    ROLE_A_SCALE, ROLE_B_SCALE, ROLE_A_ZERO, ROLE_B_ZERO, ROLE_COUNT
};

/* The range of some floats, as float32's biased exponents: that of the smallest which is not zero,
   and that of the largest. `most` is 0 only if the range is not known. */
typedef struct {
    uint8_t least, most;
} Exponents;

/* An address and two strides in bytes: a transpose swaps them, and a broadcast makes one zero.
   An absent matrix has a null address. */
typedef struct {
    char *data;
    ptrdiff_t row_stride, col_stride;
    int dtype;
    char swapped, conjugate;
    Exponents exponents; /* `prepack` records them */
} Matrix;

/* alpha or beta. Integer products read `integer`, the others `real` and `imag`. */
typedef struct {
    double real, imag;
    uint64_t integer;
} Scalar;

/* The records of a block-quantized b, which block_layout.py describes. A block has `size` codes.
   After its scale it may have one more number, its offset: a zero point or a minimum.
   Each run has 0, 1 or 2 `factors`. */
enum { NO_OFFSET, ZERO_POINT, MINIMUM };
enum { NO_TABLE, IQ4_TABLE, FP4_TABLE };
typedef struct {
    short size;
    char bits; /* 0 for any other b */
    char scale_dtype, offset, offset_dtype, factors, table;
} BlockFormat;

/* out = activation(alpha * a @ b + beta * c + bias), for one item of a batch. */
typedef struct {
    ptrdiff_t m, n, k;
    Matrix matrix[ROLE_COUNT];
    Scalar alpha, beta;
    int activation;
    /* A prepacked b lies in slivers of this many columns, this many bytes apart. Otherwise 0. */
    ptrdiff_t sliver_width, sliver_stride;
    /* A block-quantized b lies in slivers too. Its row stride leads from one block to the next. */
    BlockFormat block_format;
} Product;

/* One batch axis, and how far each matrix moves along it. */
typedef struct {
    ptrdiff_t size, stride[ROLE_COUNT];
} Axis;

static inline char *address(const Matrix *x, ptrdiff_t row, ptrdiff_t col) {
    return x->data + row * x->row_stride + col * x->col_stride;
}
