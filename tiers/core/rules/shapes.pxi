# The rules on shapes. `gemm` and `infer_shape` both call `match`.

from operator import index

import numpy as np

cdef enum:
    UNKNOWN = -1

cdef tuple UNKNOWN_RANK = (-2,)
cdef dict LETTERS = {"N": AS_IS, "T": TRANSPOSE, "C": CONJUGATE_TRANSPOSE}


cpdef int read_trans(object flag, str name) except -1:
    if flag is False:
        return AS_IS
    if isinstance(flag, str):
        if flag.upper() in LETTERS:
            return LETTERS[flag.upper()]
    elif isinstance(flag, (int, np.bool_, np.integer)) and flag in (0, 1):
        return TRANSPOSE if flag else AS_IS
    raise ValueError(f"{name} must be True, False, 'N', 'T' or 'C', not {flag!r}.")


cdef tuple as_tuple(const Shape* shape):
    return tuple([shape.size[axis] for axis in range(shape.rank)])


cdef int from_tuple(object sizes, Shape* shape, str name) except -1:
    cdef bint fits = len(sizes) <= MAX_RANK
    shape.rank = len(sizes)
    for axis in range(shape.rank if fits else 0):
        shape.size[axis] = sizes[axis]
        fits &= shape.size[axis] >= UNKNOWN
    if not fits:
        raise ValueError(
            f"{name} has the shape {sizes}. A shape has at most {MAX_RANK} sizes, with -1 for an "
            "unknown one, or is (-2,) for an unknown rank."
        )
    return 0


cdef inline Axes matrix_axes(int rank, bint transposed) noexcept:
    if transposed:
        return Axes(rank - 2, rank - 1, rank - 2)
    return Axes(rank - 2, rank - 2, rank - 1)


cdef inline Py_ssize_t size_of(const Shape* shape, int axis) noexcept:
    return shape.size[axis] if axis >= 0 else 1


cdef str cannot_multiply(const Shape* a, const Shape* b):
    return f"cannot multiply a {as_tuple(a)} by b {as_tuple(b)}"


cdef Sizes match(const Shape* a, const Shape* b, int trans_a, int trans_b, Shape* result) except *:
    """Find m, n and k, and fill in the result's shape."""
    if a.rank == 0 or b.rank == 0:
        raise ValueError(
            f"{cannot_multiply(a, b)}: each needs at least one axis. Scale by a number with alpha."
        )
    cdef Sizes sizes
    sizes.a = Axes(0, -1, 0) if a.rank == 1 else matrix_axes(a.rank, trans_a)
    sizes.b = Axes(0, 0, -1) if b.rank == 1 else matrix_axes(b.rank, trans_b)
    sizes.m, sizes.k = size_of(a, sizes.a.row), a.size[sizes.a.col]
    sizes.n = size_of(b, sizes.b.col)

    cdef Py_ssize_t b_depth = b.size[sizes.b.row]
    if sizes.k != b_depth and sizes.k != UNKNOWN and b_depth != UNKNOWN:
        hint = ""
        if b.rank > 1 and sizes.n == sizes.k:
            hint = f" Did you mean trans_b={not trans_b}?"
        elif a.rank > 1 and sizes.m == b_depth:
            hint = f" Did you mean trans_a={not trans_a}?"
        raise ValueError(
            f"{cannot_multiply(a, b)}: the inner sizes {sizes.k} and {b_depth} differ.{hint}"
        )

    cdef int axis, batch = max(sizes.a.batch, sizes.b.batch)
    cdef Py_ssize_t left, right
    for axis in range(batch):
        left = size_of(a, axis - batch + sizes.a.batch)
        right = size_of(b, axis - batch + sizes.b.batch)
        if left == right or right == 1 or (right == UNKNOWN and left != 1):
            result.size[axis] = left
        elif left == 1 or left == UNKNOWN:
            result.size[axis] = right
        else:
            raise ValueError(
                f"{cannot_multiply(a, b)}: the batch sizes {left} and {right} do not broadcast. "
                "They must be equal, or one must be 1."
            )

    sizes.result = Axes(batch, -1, -1)
    result.rank = batch
    if a.rank > 1:
        sizes.result.row, result.size[result.rank] = result.rank, sizes.m
        result.rank += 1
    if b.rank > 1:
        sizes.result.col, result.size[result.rank] = result.rank, sizes.n
        result.rank += 1
    return sizes


def infer_shape(a_shape, b_shape, *, trans_a=False, trans_b=False):
    """Return the shape that `gemm` gives for operands of these shapes.

    Parameters
    ----------
    a_shape, b_shape : sequence of int
        ``-1`` is an unknown size, and ``(-2,)`` a shape of unknown rank.
    trans_a, trans_b : bool or {"N", "T", "C"}
        As in `gemm`.

    Raises
    ------
    ValueError
        If no operands of these shapes could be multiplied.

    Examples
    --------
    >>> import tiers
    >>> tiers.infer_shape((-1, 2, 3), (1, 3, 4))
    (-1, 2, 4)
    """
    cdef Shape a, b, result
    cdef int op_a = read_trans(trans_a, "trans_a"), op_b = read_trans(trans_b, "trans_b")
    a_shape, b_shape = tuple(map(index, a_shape)), tuple(map(index, b_shape))
    # A vector of unknown size fits anything, so the other operand is still checked.
    from_tuple((UNKNOWN,) if a_shape == UNKNOWN_RANK else a_shape, &a, "a")
    from_tuple((UNKNOWN,) if b_shape == UNKNOWN_RANK else b_shape, &b, "b")
    match(&a, &b, op_a, op_b, &result)
    return UNKNOWN_RANK if UNKNOWN_RANK in (a_shape, b_shape) else as_tuple(&result)
