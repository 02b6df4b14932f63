"""A product of bools: a search first, and bit sets if the search gives way."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from tiers.core.problem cimport Problem, validate
from tiers.core.product cimport ROLE_A, ROLE_B, ROLE_OUT, Axis, Matrix, Product, address
from tiers.core.rules cimport MAX_RANK
from tiers.core.parallel.watch cimport Watch, interrupted, raise_if_interrupted, start_watch

include "items.pxi"
include "words.pxi"
include "lines.pxi"
include "search.pxi"
include "bit_sets.pxi"

cnp.import_array()

# In pairs: about a microsecond.
cdef double WORTH_RELEASING_GIL = 4096
cdef object BYTE = np.dtype(np.uint8)


cdef object bool_matmul(object a, object b, object out):
    """Multiply two NumPy arrays of bool, into `out` if it is not None."""
    cdef Problem problem = validate(
        a, b, None, 1, 1, False, False, None, None, None if out is None else out.view(BYTE), BYTE,
        None, False, None,
    )
    result = out
    if problem.arrays[ROLE_OUT] is None:  # There is no out, or it overlaps an operand.
        result = cnp.PyArray_EMPTY(
            problem.result_shape.rank, <cnp.npy_intp*>problem.result_shape.size, cnp.NPY_BOOL, False
        )
        problem.product.matrix[ROLE_OUT].data = cnp.PyArray_BYTES(result)
    if <double>cnp.PyArray_SIZE(result) * (problem.product.k + 1) < WORTH_RELEASING_GIL:
        multiply(&problem.product, problem.axes, problem.batch_rank)
    else:
        with nogil:
            multiply(&problem.product, problem.axes, problem.batch_rank)
    if out is None or out is result:
        return result
    out[...] = result
    return out


cdef int multiply(const Product* product, const Axis* axes, int rank) except -1 nogil:
    """Write each product of a batch with these axes."""
    cdef const Matrix* x = &product.matrix[0]
    cdef Item first = Item(product.m, product.n, product.k, x[ROLE_A], x[ROLE_B], x[ROLE_OUT])
    cdef Walk[MAX_RANK] batch
    cdef const Py_ssize_t* stride
    cdef double count = 1
    for axis in range(rank):
        stride = &axes[axis].stride[0]
        batch[axis] = Walk(axes[axis].size, stride[ROLE_A], stride[ROLE_B], stride[ROLE_OUT])
        count *= axes[axis].size
    if count == 0 or first.m == 0 or first.n == 0:
        return 0

    cdef Watch watch = start_watch()
    cdef double price = price_of(first), other = price_of(transposed(first))
    if search(&first, batch, rank, count * min(price, other), &watch):
        return raise_if_interrupted(&watch)

    cdef Item item = transposed(first) if other < price else first
    cdef BitSets sets = BitSets(<uint64_t*>malloc(8 * (item.k + 2) * words_for(item.n)), NULL, NULL)
    if sets.words == NULL:
        search(&first, batch, rank, INFINITY, &watch)
    else:
        for axis in range(rank if other < price else 0):
            batch[axis].a, batch[axis].b = batch[axis].b, batch[axis].a
        sets.watch = &watch
        unite_all(item, batch, rank, &sets)
        free(sets.words)
    return raise_if_interrupted(&watch)
