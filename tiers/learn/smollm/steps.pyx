"""The steps between the products, on contiguous arrays of float32.

Decoding gives each step a few hundred numbers. In NumPy it would take several calls, each of which
costs more than its arithmetic, so these loops are compiled.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, expf, sqrt
from libc.string cimport memcpy

cnp.import_array()


cdef float* floats(cnp.ndarray x, int rank) except NULL:
    """Return the address of x's numbers. A memoryview would take longer to make than a step."""
    if x is None or x.ndim != rank or cnp.PyArray_TYPE(x) != cnp.NPY_FLOAT32:
        raise TypeError(f"expected a float32 array of {rank} axes.")
    if not cnp.PyArray_ISCARRAY(x):
        raise ValueError("the array must be contiguous and writable.")
    return <float*>cnp.PyArray_DATA(x)


def normalize(cnp.ndarray x, cnp.ndarray gains, double epsilon):
    """Divide each row by the root of its mean square, and multiply each column by its gain."""
    cdef const float* row = floats(x, 2)
    cdef const float* gain = floats(gains, 1)
    cdef Py_ssize_t width = x.shape[1], j
    cdef float squares, scale
    if gains.shape[0] != width:
        raise ValueError(f"there are {gains.shape[0]} gains for {width} columns.")
    result = cnp.PyArray_EMPTY(2, x.shape, cnp.NPY_FLOAT32, False)
    cdef float* out = floats(result, 2)
    for _ in range(x.shape[0]):
        squares = 0
        for j in range(width):
            squares += row[j] * row[j]
        scale = 1 / sqrt(squares / width + epsilon)
        for j in range(width):
            out[j] = row[j] * scale * gain[j]
        row, out = row + width, out + width
    return result


def split_heads(cnp.ndarray qkv, cnp.ndarray turns, cnp.ndarray cache, Py_ssize_t start):
    """Rotate the queries and keys. Put the keys and values in `cache`, and return the queries.

    A row of `qkv` holds one token's queries, keys and values. The first token's place is `start`.
    A row of `turns` holds a cosine and a sine for each pair of numbers in a head.
    """
    cdef const float* head = floats(qkv, 2)
    cdef const float* turn = floats(turns, 2)
    cdef float* past = floats(cache, 3)
    cdef Py_ssize_t count = qkv.shape[0], token, i
    cdef Py_ssize_t groups = cache.shape[0] // 2, capacity = cache.shape[1], size = cache.shape[2]
    if turns.shape[0] != count or turns.shape[1] != size or size % 2:
        raise ValueError("each token needs a turn for each pair of numbers in a head.")
    if not (groups * size and 0 <= start <= capacity - count):
        raise ValueError(f"the cache has no room for {count} tokens from place {start} on.")
    # The queries of a group share their keys and values, so they become rows of one product.
    cdef Py_ssize_t shared = qkv.shape[1] // (groups * size) - 2
    if shared < 1 or qkv.shape[1] % (groups * size):
        raise ValueError(f"a row of {qkv.shape[1]} is not the heads of {groups} equal groups.")
    cdef cnp.npy_intp[3] shape = [groups, count * shared, size]
    result = cnp.PyArray_EMPTY(3, shape, cnp.NPY_FLOAT32, False)
    cdef float* queries = floats(result, 3)
    cdef float* to
    for token in range(count):
        for i in range(groups * shared):
            to = queries + ((i // shared * count + token) * shared + i % shared) * size
            rotate(head, turn, size, to)
            head += size
        for i in range(2 * groups):
            to = past + (i * capacity + start + token) * size
            if i < groups:
                rotate(head, turn, size, to)
            else:
                memcpy(to, head, size * sizeof(float))
            head += size
        turn += size
    return result


cdef void rotate(const float* x, const float* turn, Py_ssize_t size, float* y) noexcept:
    """Multiply x by `turn`, taking each pair of numbers as one complex number."""
    cdef Py_ssize_t i
    for i in range(0, size, 2):
        y[i] = x[i] * turn[i] - x[i + 1] * turn[i + 1]
        y[i + 1] = x[i] * turn[i + 1] + x[i + 1] * turn[i]


def softmax(cnp.ndarray scores, Py_ssize_t count):
    """Turn each row, in place, into weights that add up to 1, with 0 for every later token.

    `scores` is groups x queries x places. The queries are those of the last `count` tokens.
    """
    cdef float* row = floats(scores, 3)
    cdef Py_ssize_t queries = scores.shape[1], places = scores.shape[2], i, j, seen
    cdef float largest, total
    if not 0 < count <= places:
        raise ValueError(f"{places} places cannot hold {count} new tokens.")
    for i in range(scores.shape[0] * queries):
        seen = places - count + i % queries * count // queries + 1
        largest, total = -INFINITY, 0
        for j in range(seen):
            largest = max(largest, row[j])
        for j in range(seen):
            row[j] = expf(row[j] - largest)  # At most 1, so it cannot overflow.
            total += row[j]
        for j in range(places):
            row[j] = row[j] / total if j < seen else 0
        row += places
