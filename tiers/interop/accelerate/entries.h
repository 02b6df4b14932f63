/* NumPy does not tell a loop its ufunc or dtype, nor Python a C function its name. So each gets a
   function of its own, which only adds that and calls the one that all share. */
#pragma once
#include <numpy/ndarraytypes.h>

/* What we reach in this way. The ufuncs come first. */
enum { MATMUL, VECDOT, MATVEC, VECMAT, DOT, DOT_METHOD, INNER, NAME_COUNT, UFUNC_COUNT = DOT };

typedef void (*Loop)(char **data, const npy_intp *sizes, const npy_intp *steps, void *extra);
typedef PyObject *(*Call)(PyObject *self, PyObject *const *values, size_t count, PyObject *keywords);

/* hooks.pyx sets these. */
static void (*shared_loop)(int name, int type, char **, const npy_intp *, const npy_intp *, void *);
static PyObject *(*shared_call)(int name, PyObject *, PyObject *const *, size_t, PyObject *);

#define TYPES(ROW, x) \
    ROW(x, BOOL) ROW(x, BYTE) ROW(x, UBYTE) ROW(x, SHORT) ROW(x, USHORT) ROW(x, INT) ROW(x, UINT) \
    ROW(x, LONG) ROW(x, ULONG) ROW(x, LONGLONG) ROW(x, ULONGLONG) ROW(x, HALF) ROW(x, FLOAT) \
    ROW(x, DOUBLE) ROW(x, CFLOAT) ROW(x, CDOUBLE)
#define LOOPS(ROW) TYPES(ROW, MATMUL) TYPES(ROW, VECDOT) TYPES(ROW, MATVEC) TYPES(ROW, VECMAT)

#define LOOP(name, type) \
    static void loop_##name##_##type(char **data, const npy_intp *sizes, const npy_intp *steps, void *extra) { \
        shared_loop(name, NPY_##type, data, sizes, steps, extra); \
    }
LOOPS(LOOP)

/* By name and NumPy's type number. It is NULL for the dtypes that we do not multiply, such as object. */
#define LOOP_ROW(name, type) [name][NPY_##type] = loop_##name##_##type,
static const Loop OUR_LOOPS[UFUNC_COUNT][NPY_NTYPES_LEGACY] = {LOOPS(LOOP_ROW)};

#define CALLS(ROW) ROW(MATMUL) ROW(VECDOT) ROW(MATVEC) ROW(VECMAT) ROW(DOT) ROW(DOT_METHOD)
#define CALL(name) \
    static PyObject *call_##name(PyObject *self, PyObject *const *values, size_t count, PyObject *keywords) { \
        return shared_call(name, self, values, count, keywords); \
    }
CALLS(CALL)

/* It alone takes no keywords. */
static PyObject *call_INNER(PyObject *self, PyObject *const *values, Py_ssize_t count) {
    return shared_call(INNER, self, values, count, NULL);
}

#define CALL_ROW(name) [name] = (void *)call_##name,
static void *const OUR_CALLS[NAME_COUNT] = {CALLS(CALL_ROW) CALL_ROW(INNER)};
