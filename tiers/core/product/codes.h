/* The dtypes and the activations. Compiled code knows each by a code, such as DT_INT8 or ACT_relu,
   and looks its properties up in the tables here. The order of the codes means nothing. */
#pragma once
#include <stddef.h>

/* The kind of a number. A conversion may go up this list, and never down. */
enum { INTEGER, REAL, COMPLEX };

/* `wide` says that float32 cannot hold its values, so a sum of floats needs float64. */
#define DTYPES(ROW) /* code, name, kind, bytes, signed, wide */ \
    ROW(DT_BOOL,       bool,       INTEGER,  1, 0, 0) \
    ROW(DT_INT8,       int8,       INTEGER,  1, 1, 0) \
    ROW(DT_UINT8,      uint8,      INTEGER,  1, 0, 0) \
    ROW(DT_INT16,      int16,      INTEGER,  2, 1, 0) \
    ROW(DT_UINT16,     uint16,     INTEGER,  2, 0, 0) \
    ROW(DT_INT32,      int32,      INTEGER,  4, 1, 1) \
    ROW(DT_UINT32,     uint32,     INTEGER,  4, 0, 1) \
    ROW(DT_INT64,      int64,      INTEGER,  8, 1, 1) \
    ROW(DT_UINT64,     uint64,     INTEGER,  8, 0, 1) \
    ROW(DT_FLOAT16,    float16,    REAL,     2, 1, 0) \
    ROW(DT_BFLOAT16,   bfloat16,   REAL,     2, 1, 0) \
    ROW(DT_FLOAT32,    float32,    REAL,     4, 1, 0) \
    ROW(DT_FLOAT64,    float64,    REAL,     8, 1, 1) \
    ROW(DT_COMPLEX64,  complex64,  COMPLEX,  8, 1, 0) \
    ROW(DT_COMPLEX128, complex128, COMPLEX, 16, 1, 1)

/* The name of each activation, and whether it takes integers as well as real floats. */
#define ACTIVATIONS(ROW) \
    ROW(relu, 1) ROW(relu6, 1) ROW(gelu, 0) ROW(gelu_tanh, 0) ROW(sigmoid, 0) ROW(tanh, 0) \
    ROW(silu, 0)

#define DTYPE_CODE(code, ...) code,
#define DTYPE_FACTS(code, name, ...) {#name, __VA_ARGS__},
enum { DTYPES(DTYPE_CODE) DT_COUNT };
static const struct {
    const char *name;
    char kind, bytes, is_signed, wide;
} DTYPE_TABLE[] = {DTYPES(DTYPE_FACTS)};

static inline const char *dtype_name(int dtype) { return DTYPE_TABLE[dtype].name; }
static inline int kind(int dtype) { return DTYPE_TABLE[dtype].kind; }
static inline ptrdiff_t itemsize(int dtype) { return DTYPE_TABLE[dtype].bytes; }
static inline int is_signed(int dtype) { return DTYPE_TABLE[dtype].is_signed; }
static inline int needs_double(int dtype) { return DTYPE_TABLE[dtype].wide; }

#define ACTIVATION_CODE(name, ...) ACT_##name,
#define ACTIVATION_FACTS(name, ...) {#name, __VA_ARGS__},
enum { ACT_NONE, ACTIVATIONS(ACTIVATION_CODE) ACT_COUNT };
static const struct {
    const char *name;
    char takes_integers;
} ACTIVATION_TABLE[] = {{"", 1}, ACTIVATIONS(ACTIVATION_FACTS)};

static inline const char *activation_name(int code) { return ACTIVATION_TABLE[code].name; }
static inline int takes_integers(int code) { return ACTIVATION_TABLE[code].takes_integers; }
