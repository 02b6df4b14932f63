# `dot` and `inner`, which are no ufuncs. We cast and allocate as NumPy does, and leave to it any
# call that it would refuse.

from tiers.core.product cimport itemsize
from tiers.interop.accelerate.rule cimport judge_dot


cdef try_dot(Values values, Py_ssize_t given, tuple names, bint is_inner, int* verdict):
    """Return the result if `verdict`, which is NOT_OURS, has become TAKEN."""
    cdef bint has_out = given + len(names) == 3 and (not names or names == ("out",))
    if given + len(names) - has_out != 2 or given < 2 or has_out and is_inner:
        return None
    if not (cnp.PyArray_Check(<object>values[0]) and cnp.PyArray_Check(<object>values[1])):
        return None
    cdef cnp.ndarray a = <cnp.ndarray>values[0], b = <cnp.ndarray>values[1]
    cdef int number = cnp.PyArray_TYPE(a), rank = a.ndim + b.ndim
    if not (is_ours(number) and is_ours(cnp.PyArray_TYPE(b)) and a.ndim and b.ndim and rank <= 32):
        return None
    if number != cnp.PyArray_TYPE(b):
        number = cnp.PyArray_ObjectType(b, number)

    cdef Product product
    cdef Axis batch
    verdict[0] = weigh_dot(&product, &batch, a, b, CODES[number], is_inner)
    if verdict[0] == TAKEN:
        out = <object>values[2] if has_out else None
        return run_dot(a, b, out, number, is_inner, deserves_threads(&product, &batch), verdict)


cdef Verdict weigh_dot(
    Product* product, Axis* batch, cnp.ndarray a, cnp.ndarray b, int dtype, bint is_inner
) noexcept:
    """Describe the call as a stack of products, with the strides of `dtype`, and judge that."""
    cdef int summed = b.ndim - 1 if is_inner or b.ndim == 1 else b.ndim - 2
    cdef int kept = b.ndim - 2 if is_inner else b.ndim - 1
    cdef Py_ssize_t k = a.shape[a.ndim - 1], size = itemsize(dtype)
    if k == 0 or k != b.shape[summed]:
        return TOO_SMALL
    cdef double rows = <double>cnp.PyArray_SIZE(a) / k, cols = <double>cnp.PyArray_SIZE(b) / k
    if rows * cols == 0 or not taking_all and is_too_small(dtype, rows * cols, k):
        return TOO_SMALL

    product.m = a.shape[a.ndim - 2] if a.ndim > 1 else 1
    product.n, product.k = b.shape[kept] if b.ndim > 1 else 1, k
    batch.size = <Py_ssize_t>min(rows / product.m * cols / product.n, 1e15)
    batch.stride[ROLE_A] = stride(a, a.ndim - 3, size)
    batch.stride[ROLE_B] = stride(b, b.ndim - 3, size)
    batch.stride[ROLE_OUT] = product.m * product.n * size
    cdef Matrix* x = &product.matrix[0]
    x[ROLE_A] = matrix(a.data, stride(a, a.ndim - 2, size), stride(a, a.ndim - 1, size), dtype)
    x[ROLE_B] = matrix(b.data, stride(b, summed, size), stride(b, kept, size), dtype)
    x[ROLE_OUT] = matrix(NULL, product.n * size, size, dtype)
    return TAKEN if taking_all else judge_dot(product, batch, max(a.ndim, b.ndim))


cdef inline Py_ssize_t stride(cnp.ndarray x, int axis, Py_ssize_t size) noexcept:
    return x.strides[axis] // cnp.PyArray_ITEMSIZE(x) * size if axis >= 0 else 0


cdef run_dot(a, b, out, int number, bint is_inner, bint threaded, int* verdict):
    """Return the result, or change the verdict."""
    a, b = [cnp.PyArray_FROM_OTF(x, number, cnp.NPY_ARRAY_ALIGNED) for x in (a, b)]
    # Of two subclasses, NumPy gives the result that with the higher priority.
    is_b = type(a) is not type(b) and cnp.PyArray_GetPriority(b, 0) > cnp.PyArray_GetPriority(a, 0)
    parent = b if is_b else a
    a, b = np.asarray(a), np.asarray(b)
    b = b.mT if is_inner and b.ndim > 1 else b
    shape = a.shape[:a.ndim - 1] + (b.shape[:b.ndim - 2] + b.shape[b.ndim - 1:]) * (b.ndim > 1)

    cdef int rank = len(shape)
    cdef cnp.npy_intp[32] sizes
    for axis, size in enumerate(shape):
        sizes[axis] = size
    if out is None:
        out = PyArray_New(Py_TYPE(parent), rank, sizes, number, NULL, NULL, 0, 0, <void*>parent)
    elif not (
        cnp.PyArray_Check(out) and cnp.PyArray_TYPE(out) == number and cnp.PyArray_ISCARRAY(out)
        and np.asarray(out).shape == shape
    ):
        verdict[0] = NOT_OURS
        return None

    target = np.asarray(out).reshape(shape)  # A np.matrix gives itself two axes.
    if a.ndim > 1 and b.ndim > 2:  # Each matrix of a meets each matrix of b.
        target = np.moveaxis(target, a.ndim - 2, -2)
        a = np.expand_dims(a, tuple(range(-b.ndim, -2)))
    fresh = np.empty_like(target) if may_overlap(target, a) or may_overlap(target, b) else target
    verdict[0] = multiply(a, b, fresh, threaded)
    if verdict[0] == TAKEN and fresh is not target:
        target[...] = fresh
    return out if cnp.PyArray_NDIM(out) else target[()]
