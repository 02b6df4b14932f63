# Where Python's calls arrive. For an exception of NumPy's they return NULL and do not raise, which
# keeps our lines out of its traceback.

from tiers.interop.einsum import offer

from cpython.buffer cimport PyObject_CheckBuffer
from cpython.sequence cimport PySequence_Fast_ITEMS

from tiers.interop.accelerate.rule cimport COUNTED


cdef extern from "Python.h":
    PyObject* PyObject_Call(function, arguments, PyObject* options)
    PyObject* Py_NewRef(x)
    object owned "(PyObject*)"(PyObject* x)  # Cython then releases the reference.
    Py_ssize_t PyVectorcall_NARGS(size_t count)

ctypedef PyObject* (*PlainCall)(PyObject*, Values, Py_ssize_t) noexcept
cdef object offer_einsum = offer
cdef dict NO_OPTIONS = {}


cdef PyObject* call(
    int name, PyObject* this, Values values, size_t count, PyObject* keywords
) except? NULL:
    """Stand in for `dot` or `inner`, or for a ufunc, which is only counted and leads to our loops.

    `values` holds the positional arguments, and then one for each name in `keywords`.
    """
    global last_verdict
    cdef Py_ssize_t given = PyVectorcall_NARGS(count)
    cdef tuple names = <tuple>keywords if keywords else ()
    cdef Values operands = values
    cdef PyObject* with_this[4]
    cdef Dot dot = Dot(0, False, False, NULL)
    cdef int verdict = NOT_OURS
    if name >= UFUNC_COUNT and given + len(names) <= 3 and Py_IsInitialized():
        if name == DOT_METHOD:
            with_this[0] = this
            if values:  # It may be NULL if there are none.
                memcpy(with_this + 1, values, (given + len(names)) * sizeof(PyObject*))
            operands, given = with_this, given + 1
        verdict = read_dot(&dot, operands, given, names, name == INNER)

    cdef int weight = weight_of(verdict == TOO_SMALL)
    cdef int64_t start = nanoseconds_now() if weight else 0
    if verdict == TAKEN:
        result = run_dot(&dot, <object>operands[0], <object>operands[1], &verdict)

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
    if weight and last_verdict != COUNTED:
        if name < UFUNC_COUNT:
            weight = weight_of(last_verdict == TOO_SMALL)
        if weight:
            count_call(NAMES[name], REASONS[last_verdict], operands, given, start, weight)
    last_verdict = COUNTED
    return Py_NewRef(result)


cdef PyObject* einsum(PyObject* module, tuple arguments, PyObject* keywords) except? NULL:
    """Stand in for `c_einsum`."""
    if not Py_IsInitialized():
        return PyObject_Call(numpy_einsum, arguments, keywords)
    cdef int64_t start = 0 if current_tally is None else nanoseconds_now()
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
    cdef int weight = weight_of(why == REASONS[TOO_SMALL]) if start else 0
    if weight:
        operands = <Values>PySequence_Fast_ITEMS(arguments)
        count_call("einsum", why, operands, len(arguments), start, weight)
    return Py_NewRef(result)


shared_call = <void*>call
cdef PyMethodDef EINSUM = [b"c_einsum", <PyCFunction>einsum, METH_VARARGS | METH_KEYWORDS, NULL]
cdef object our_einsum = PyCFunction_New(&EINSUM, NULL)
