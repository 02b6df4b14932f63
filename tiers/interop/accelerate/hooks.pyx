"""The block, which puts our functions in the place of NumPy's, and takes them out again.

A thread may still be on its way into one of ours after that, so nothing that they read is ever
freed or cleared.
"""

import warnings
from importlib import import_module
from inspect import unwrap
from types import BuiltinFunctionType, MethodDescriptorType

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_Clear
from cpython.object cimport Py_TYPE, PyObject

cnp.import_array()
cnp.import_ufunc()

ctypedef const cnp.npy_intp* Sizes
ctypedef PyObject* const* Values

cdef extern from "Python.h":
    bint Py_IsInitialized() nogil  # False while Python ends, when our modules may be gone.
    enum:
        METH_FASTCALL, METH_KEYWORDS, METH_VARARGS
    ctypedef void* PyCFunction
    ctypedef struct PyMethodDef:
        const char* ml_name
        PyCFunction ml_meth
        int ml_flags
        const char* ml_doc
    ctypedef struct PyCFunctionObject:
        PyMethodDef* m_ml
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    ctypedef struct UfuncType "PyTypeObject":
        Py_ssize_t tp_vectorcall_offset
    object PyCFunction_New(PyMethodDef* method, PyObject* this)

cdef extern from "tiers/interop/accelerate/entries.h" nogil:
    enum:
        MATMUL, VECDOT, MATVEC, VECMAT, DOT, DOT_METHOD, INNER, NAME_COUNT, UFUNC_COUNT
        TYPE_COUNT "NPY_NTYPES_LEGACY"
    ctypedef void (*Loop)(char**, Sizes, Sizes, void*) noexcept
    ctypedef PyObject* (*Call)(PyObject*, Values, size_t, PyObject*) noexcept
    void (*shared_loop)(int, int, char**, Sizes, Sizes, void*) noexcept
    void* shared_call
    const Loop[UFUNC_COUNT][TYPE_COUNT] OUR_LOOPS
    void** OUR_CALLS

cdef extern from "numpy/ufuncobject.h":
    int PyUFunc_ReplaceLoopBySignature(cnp.ufunc ufunc, Loop new, const int* types, Loop* old)

# In the order of entries.h. NumPy has matvec and vecmat from version 2.2.
cdef tuple NAMES = ("matmul", "vecdot", "matvec", "vecmat", "dot", "dot", "inner")
cdef dict UFUNCS = {i: getattr(np, NAMES[i]) for i in range(UFUNC_COUNT) if hasattr(np, NAMES[i])}
cdef dict FUNCTIONS = {DOT: unwrap(np.dot), DOT_METHOD: np.ndarray.dot, INNER: unwrap(np.inner)}
# einsum is written in Python, and finds its C function under this name in its own module.
cdef dict einsum_globals = vars(np._core.einsumfunc)
cdef object numpy_einsum = einsum_globals.get("c_einsum")

# By name, and the loops then by type number: NumPy's own functions, and where it keeps the calls.
cdef Loop[UFUNC_COUNT][TYPE_COUNT] numpy_loops
cdef void* numpy_calls[NAME_COUNT]
cdef void** slots[NAME_COUNT]
cdef Py_ssize_t open_blocks = 0

include "product.pxi"
include "loops.pxi"
include "dots.pxi"
include "calls.pxi"


cdef class Block:
    """Our functions are in place while any block is open.

    The methods are compiled and hold the GIL, so neither another thread, a fork nor Ctrl-C can come
    between their steps in NumPy.
    """

    cdef bint with_torch
    cdef Py_ssize_t entered

    def __cinit__(self, *, torch=False):
        self.with_torch = torch

    def __enter__(self):
        global open_blocks
        if self.with_torch:
            import_module("tiers.torch.halves").open_block(count_torch_product)
        if open_blocks == 0 and not install():
            warnings.warn(
                f"NumPy {np.__version__} does not let us replace its products, so "
                "tiers.accelerate() has no effect. Call tiers.matmul in the place of @.",
                RuntimeWarning,
            )
        open_blocks += 1
        self.entered += 1

    def __exit__(self, *exception):
        global open_blocks
        if self.entered:
            self.entered -= 1
            open_blocks -= 1
            if open_blocks == 0:
                uninstall()
            if self.with_torch:
                import_module("tiers.torch.halves").close_block()


cdef bint install() except -1:
    """Put our functions in place, if this NumPy is built as we expect and calls our loops."""
    global last_verdict
    cdef int name
    for name, function in (UFUNCS | FUNCTIONS).items():
        slots[name] = slot_of(name, function)
        if slots[name] == NULL:
            return False
    vector = np.zeros(1, np.intc)
    np.matmul(vector, vector)  # A NumPy that caches loops has now cached its own.
    for name in UFUNCS:
        for number in range(TYPE_COUNT):
            if OUR_LOOPS[name][number]:
                replace_loop(name, number, OUR_LOOPS[name][number], &numpy_loops[name][number])
    last_verdict = NOT_OURS
    try:
        np.matmul(vector, vector)
    finally:
        if last_verdict == NOT_OURS:
            uninstall()
    if last_verdict == NOT_OURS:
        return False
    for name in UFUNCS | FUNCTIONS:
        numpy_calls[name], slots[name][0] = slots[name][0], OUR_CALLS[name]
    if numpy_einsum is not None:
        einsum_globals["c_einsum"] = our_einsum
    return True


cdef void uninstall() except *:
    cdef Loop ours
    if einsum_globals.get("c_einsum") is our_einsum:
        einsum_globals["c_einsum"] = numpy_einsum
    for name in range(NAME_COUNT):
        if numpy_calls[name]:
            slots[name][0] = numpy_calls[name]
    for name in range(UFUNC_COUNT):
        for number in range(TYPE_COUNT):
            if numpy_loops[name][number]:
                replace_loop(name, number, numpy_loops[name][number], &ours)


cdef void** slot_of(int name, function) except? NULL:
    """Return where Python finds the C code of `function`, or NULL if we could not stand in for it.

    Python reads that address at each call, so a change also reaches names imported earlier.
    """
    cdef char* address = <char*><void*>function
    cdef Py_ssize_t offset = (<UfuncType*>Py_TYPE(function)).tp_vectorcall_offset
    cdef PyMethodDef* method
    if name < UFUNC_COUNT:
        return <void**>(address + offset) if isinstance(function, np.ufunc) and offset else NULL
    if type(function) is BuiltinFunctionType:
        method = (<PyCFunctionObject*>address).m_ml
    elif type(function) is MethodDescriptorType:
        method = (<PyMethodDescrObject*>address).d_method
    else:
        return NULL
    cdef int flags = METH_FASTCALL if name == INNER else METH_FASTCALL | METH_KEYWORDS
    return <void**>&method.ml_meth if method.ml_flags == flags else NULL


cdef void replace_loop(int name, int number, Loop new, Loop* old) except *:
    """Replace one dtype's loop. If NumPy refuses, `old` stays as it was."""
    cdef int[3] types = [number, number, number]
    if PyUFunc_ReplaceLoopBySignature(UFUNCS[name], new, types, old):
        PyErr_Clear()
