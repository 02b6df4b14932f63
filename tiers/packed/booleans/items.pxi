# How both methods see a batch of products.

# One product: out is m by n, and a and b meet along k.
cdef struct Item:
    Py_ssize_t m, n, k
    Matrix a, b, out


# An axis of the result, and how far the three matrices move along it.
cdef struct Walk:
    Py_ssize_t size, a, b, out


cdef inline Item transposed(Item item) noexcept nogil:
    return Item(item.n, item.m, item.k, flipped(item.b), flipped(item.a), flipped(item.out))


cdef inline Matrix flipped(Matrix x) noexcept nogil:
    x.row_stride, x.col_stride = x.col_stride, x.row_stride
    return x
