# Where Python's calls arrive. For an exception of NumPy's they return NULL and do not raise, which
# keeps our lines out of its traceback.

from tiers.interop.einsum import offer

from cpython.buffer cimport PyObject_CheckBuffer
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport UINT64_MAX, int64_t

from tiers.interop.accelerate.rule cimport COUNTED


cdef extern from "Python.h":
    PyObject* PyObject_Call(function, arguments, PyObject* options)
    PyObject* Py_NewRef(x)
    object owned "(PyObject*)"(PyObject* x)  # Cython then releases the reference.
    Py_ssize_t PyVectorcall_NARGS(size_t count)

cdef extern from "tiers/core/system/system.h":
    int64_t nanoseconds_now()
    int64_t __sync_fetch_and_add(int64_t* counter, int64_t amount)

ctypedef PyObject* (*PlainCall)(PyObject*, Values, Py_ssize_t) noexcept
cdef uint64_t SCRAMBLE = 0x9E3779B97F4A7C15  # Multiplying by it mixes a number's bits.
cdef dict NO_OPTIONS = {}
cdef object offer_einsum = offer, tally = None
cdef uint64_t quick_calls = 0


cdef PyObject* call(
    int name, PyObject* this, Values values, size_t count, PyObject* keywords
) except? NULL:
    """Stand in for `dot` or `inner`, or for a ufunc, which is only counted and leads to our loops.

    `values` holds the positional arguments, and then one for each name in `keywords`.
    """
    global last_verdict
    cdef int64_t start = 0 if tally is None else nanoseconds_now()
    cdef Py_ssize_t given = PyVectorcall_NARGS(count)
    cdef tuple names = <tuple>keywords if keywords else ()
    cdef Values operands = values
    cdef PyObject* with_this[4]
    cdef int verdict = NOT_OURS
    if name >= UFUNC_COUNT and given + len(names) <= 3 and Py_IsInitialized():
        if name == DOT_METHOD:
            with_this[0] = this
            if values:  # It may be NULL if there are none.
                memcpy(with_this + 1, values, (given + len(names)) * sizeof(PyObject*))
            operands, given = with_this, given + 1
        result = try_dot(operands, given, names, name == INNER, &verdict)

    cdef PyObject* theirs
    last_verdict = verdict
    if verdict != TAKEN:
        if name == INNER:
            theirs = (<PlainCall>numpy_calls[name])(this, values, count)
        else:
            theirs = (<Call>numpy_calls[name])(this, values, count, keywords)
        if theirs == NULL:
            return NULL
        result = owned(theirs)
    # A call within this one, as by another library's override of a ufunc, is counted in its place.
    if start and last_verdict != COUNTED:
        count_call(NAMES[name], REASONS[last_verdict], operands, given, start)
    last_verdict = COUNTED
    return Py_NewRef(result)


cdef PyObject* einsum(PyObject* module, tuple arguments, PyObject* keywords) except? NULL:
    """Stand in for `c_einsum`."""
    if not Py_IsInitialized():
        return PyObject_Call(numpy_einsum, arguments, keywords)
    cdef int64_t start = 0 if tally is None else nanoseconds_now()
    for x in arguments:
        # einsum too would first convert subclasses and buffers, such as SciPy's memoryviews.
        if type(x) is not cnp.ndarray and PyObject_CheckBuffer(x) and type(arguments[0]) is str:
            arguments = tuple([np.asarray(x) if PyObject_CheckBuffer(x) else x for x in arguments])
            break
    options = <dict>keywords if keywords else NO_OPTIONS
    why, result = <tuple>offer_einsum(arguments, options, taking_all)
    if why is not None:
        theirs = PyObject_Call(numpy_einsum, arguments, keywords)
        if theirs == NULL:
            return NULL
        result = owned(theirs)
    if start:
        count_call("einsum", why, <Values>PySequence_Fast_ITEMS(arguments), len(arguments), start)
    return Py_NewRef(result)


cdef count_call(name, why, Values operands, Py_ssize_t count, int64_t start):
    """Counting would slow a loop of quick calls. So after many, one in 64 stands for them all."""
    global quick_calls
    cdef uint64_t weight = 1
    if why is REASONS[TOO_SMALL] or nanoseconds_now() - start < 100_000:
        quick_calls += 1
        weight = 1 if quick_calls <= 2000 else 64
    if quick_calls * SCRAMBLE <= UINT64_MAX // weight and tally is not None and Py_IsInitialized():
        nanoseconds = nanoseconds_now() - start
        tally.add(name, why, [<object>x for x in operands[:count]], nanoseconds, weight)


def count_torch_product(name, tuple operands, int64_t start):
    count_call(name, None, <Values>PySequence_Fast_ITEMS(operands), len(operands), start)


def use_tally(new):
    """Count in this `Tally` from now on, or nowhere for None."""
    global tally, quick_calls
    tally, quick_calls = new, 0


def increment(size_t address):
    """Add 1 to the int64 at `address`, which other processes share. Return what it was."""
    return __sync_fetch_and_add(<int64_t*>address, 1)


shared_call = <void*>call
cdef PyMethodDef EINSUM = [b"c_einsum", <PyCFunction>einsum, METH_VARARGS | METH_KEYWORDS, NULL]
cdef object our_einsum = PyCFunction_New(&EINSUM, NULL)
