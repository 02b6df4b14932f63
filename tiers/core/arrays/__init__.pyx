"""Arrays as memory: taking them in, viewing them, and telling whether two overlap."""

import numpy as np

from tiers.core import hooks

cimport numpy as cnp
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF

from tiers.core.rules cimport MAX_RANK

cnp.import_array()

include "foreign.pxi"
include "dlpack.pxi"
include "recycling.pxi"

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject* kind, cnp.dtype dtype, int rank, cnp.npy_intp* shape, cnp.npy_intp* strides,
        void* data, int flags, void* parent,
    )


cdef cnp.ndarray array_at(
    size_t data, cnp.dtype dtype, tuple shape, tuple strides, bint writable, object owner
):
    """Return an array at an address, which keeps `owner` alive. No strides means C order."""
    cdef cnp.npy_intp[MAX_RANK] sizes, steps
    for axis in range(min(len(shape), MAX_RANK)):  # NumPy refuses a higher rank.
        sizes[axis], steps[axis] = shape[axis], strides[axis] if strides else 0
    Py_INCREF(dtype)  # NumPy steals this reference.
    cdef cnp.ndarray array = PyArray_NewFromDescr(
        <PyTypeObject*>cnp.ndarray, dtype, len(shape), sizes, &steps[0] if strides else NULL,
        <void*>data, cnp.NPY_ARRAY_WRITEABLE if writable else 0, NULL,
    )
    cnp.set_array_base(array, owner)
    return array


cdef cnp.ndarray layout_of(object array):
    """Return a NumPy array with `array`'s addresses, so that one validator serves both devices.

    The layout of a CuPy array points at GPU memory: it must never be read, or reach a user.
    """
    if cnp.PyArray_Check(array):
        return <cnp.ndarray>array
    return array_at(array.data.ptr, array.dtype, array.shape, array.strides, True, array)


cdef object strided_view(object array, tuple shape, tuple strides, bint writable):
    if not cnp.PyArray_Check(array):
        return hooks.device_arrays().view(array, shape, strides)
    return array_at(<size_t>cnp.PyArray_DATA(array), array.dtype, shape, strides, writable, array)


cdef (size_t, size_t) extent(cnp.ndarray x) noexcept:
    cdef size_t low = <size_t>cnp.PyArray_DATA(x), high = low + cnp.PyArray_ITEMSIZE(x)
    for axis in range(x.ndim):
        if x.strides[axis] < 0:
            low += (x.shape[axis] - 1) * x.strides[axis]
        else:
            high += (x.shape[axis] - 1) * x.strides[axis]
    return low, high


cdef bint may_overlap(cnp.ndarray x, cnp.ndarray y) except -1:
    x_low, x_high = extent(x)
    y_low, y_high = extent(y)
    if x_high <= y_low or y_high <= x_low:
        return False
    # Two blocks of one array interleave without touching, which only the exact test can see.
    try:
        return np.shares_memory(x, y, max_work=100_000)
    except np.exceptions.TooHardError:
        return True


def is_self_overlapping(x):
    """Tell whether two elements of a NumPy or CuPy array share a byte."""
    return overlaps_itself(layout_of(x))


cdef bint overlaps_itself(cnp.ndarray x) except -1:
    if cnp.PyArray_ISONESEGMENT(x):
        return False
    # The usual case: each stride clears all that the smaller strides reach.
    cdef Py_ssize_t stride, reach
    cdef bint nested = True
    for i in range(x.ndim):
        stride, reach = abs(x.strides[i]), cnp.PyArray_ITEMSIZE(x)
        for j in range(x.ndim):
            if j != i and abs(x.strides[j]) <= stride:
                reach += abs(x.strides[j]) * (x.shape[j] - 1)
        nested = nested and (x.shape[i] == 1 or stride >= reach)
    if nested:
        return False
    low, high = extent(x)
    if high - low < <size_t>cnp.PyArray_NBYTES(x):
        return True
    # Only hand-made strides get here, where axes interleave: list every address.
    offsets = sum(np.ix_(*[x.strides[i] * np.arange(x.shape[i]) for i in range(x.ndim)]))
    return np.diff(np.sort(offsets, axis=None)).min() < x.itemsize
