# Which products we take. NumPy asks for every product, however small, so this is only arithmetic.
# The bounds lie well inside the sizes at which we were measured to win: `gemm-tiers sweep
# --accelerate` checks them. A term is one multiply-add.

from tiers.core.product cimport (
    COMPLEX, DT_BOOL, DT_FLOAT16, INTEGER, ROLE_A, ROLE_B, ROLE_OUT, Axis, Matrix, Product,
    itemsize, kind,
)


cdef enum Verdict:
    TAKEN, TOO_SMALL, BLAS_IS_AS_FAST, LOOPS_ARE_AS_FAST, MAY_WARN, FAILED, NOT_OURS
    COUNTED  # in the tally already


cdef inline bint is_too_small(int dtype, double results, double k) noexcept nogil:
    """Tell whether NumPy would be done before we could make up for reaching our kernels.

    In NumPy's plain loops, a result costs about two terms more than those that it sums.
    """
    if dtype == DT_BOOL:  # NumPy may need only one term for each result.
        return results < 1000
    return results * (k + 2) < (3000 if dtype == DT_FLOAT16 else 20000)


cdef inline bint deserves_threads(const Product* product, const Axis* batch) noexcept nogil:
    """Amid NumPy's other work our workers fall asleep, and waking them takes up to 0.1 ms."""
    return <double>batch.size * product.m * product.n * (product.k + 2) > 1e6


cdef inline Verdict judge(const Product* product, const Axis* batch) noexcept nogil:
    """Judge a stack of products that is not too small."""
    cdef const Matrix* x = &product.matrix[0]
    cdef int dtype = x[ROLE_OUT].dtype
    cdef double m = product.m, n = product.n, k = product.k
    if dtype == DT_BOOL:
        return TAKEN
    cdef bint in_rows = x[ROLE_A].col_stride == itemsize(dtype) == (
        x[ROLE_B].col_stride if n > 1 else x[ROLE_B].row_stride
    )
    if batch.size >= 100 and max(m, n, k) <= (8 if in_rows else 4):
        return TAKEN  # NumPy spends more on starting each of these than on multiplying it.

    # From here on, a stack times one matrix counts as one tall product where that is how we run it.
    cdef double rows = m * batch.size if is_one_tall_product(product, batch) else m
    if has_blas(dtype) and numpy_calls_blas(product):
        return TAKEN if beats_blas(product, rows) else BLAS_IS_AS_FAST
    # NumPy's plain loops keep up with us only on small strided matrices, each of which we would
    # have to gather. Beside a vector, each gathered element serves for one term only.
    if in_rows or dtype == DT_FLOAT16 or rows * n * (k + 2) >= (280 if min(m, n) > 1 else 2000):
        return TAKEN
    return LOOPS_ARE_AS_FAST


cdef inline Verdict judge_vectors(const Product* product, const Axis* batch) noexcept nogil:
    """Judge for a function other than matmul. Those sum two vectors of int64 as fast as we do."""
    cdef const Matrix* x = &product.matrix[0]
    cdef bint is_wide = kind(x[ROLE_A].dtype) == INTEGER and itemsize(x[ROLE_A].dtype) == 8
    cdef bint is_strided = x[ROLE_A].col_stride != 8 or x[ROLE_B].row_stride != 8
    if is_wide and product.m == product.n == 1 and product.k > 4 and (
        is_strided or batch.size > 1 and batch.stride[ROLE_B] != 0
    ):
        return LOOPS_ARE_AS_FAST
    return judge(product, batch)


cdef inline Verdict judge_dot(const Product* product, const Axis* batch, int rank) noexcept:
    """Judge for `dot`, whose operands have at most `rank` axes."""
    cdef const Matrix* x = &product.matrix[0]
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k
    if not has_blas(x[ROLE_A].dtype) or rank > 2 and (n == 1 or max(m, n) < 4):
        return judge_vectors(product, batch)
    if rank > 2:
        return TAKEN  # NumPy calls BLAS once for each result.
    # Unlike matmul, it gives BLAS outer products too, and copies of what BLAS cannot read.
    if k == 1:
        return TAKEN if min(m, n) > 1 and <double>m * n >= 1 << 18 else BLAS_IS_AS_FAST
    cdef bint is_copied = not (suits_blas(&x[ROLE_A], m, k) and suits_blas(&x[ROLE_B], k, n))
    return TAKEN if not is_copied and beats_blas(product, m) else BLAS_IS_AS_FAST


cdef inline bint has_blas(int dtype) noexcept nogil:
    return dtype not in (DT_BOOL, DT_FLOAT16) and kind(dtype) != INTEGER


cdef inline bint is_one_tall_product(const Product* product, const Axis* batch) noexcept nogil:
    cdef const Matrix* x = &product.matrix[0]
    return batch.stride[ROLE_B] == 0 and (
        product.m == 1
        or batch.stride[ROLE_A] == product.m * x[ROLE_A].row_stride
        and batch.stride[ROLE_OUT] == product.m * x[ROLE_OUT].row_stride
    )


cdef inline bint numpy_calls_blas(const Product* product) noexcept nogil:
    """It does for floats, except for an outer product, and a vector by a strided matrix."""
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k
    if m == 1 and n == 1:
        return True
    if m == 1:
        return k > 1 and suits_blas(&product.matrix[ROLE_B], k, n)
    return k > 1 and (n > 1 or suits_blas(&product.matrix[ROLE_A], m, k))


cdef inline bint suits_blas(const Matrix* x, Py_ssize_t rows, Py_ssize_t cols) noexcept nogil:
    """Tell whether its rows, or its columns, are contiguous and in order."""
    cdef Py_ssize_t size = itemsize(x.dtype)
    return (
        x.col_stride == size and x.row_stride >= cols * size
        or x.row_stride == size and x.col_stride >= rows * size
    )


cdef inline bint beats_blas(const Product* product, double rows) noexcept nogil:
    """Where we only tie, BLAS keeps the product: each change of hands wakes a pool of threads."""
    cdef const Matrix* x = &product.matrix[0]
    cdef double m = product.m, n = product.n, k = product.k
    if max(n, k) <= 4 and x[ROLE_A].col_stride == itemsize(x[ROLE_A].dtype) and n > 1:
        return rows >= 100  # points or pixels by a small matrix
    if rows >= 8 * m and m <= 16 and k * n >= 1 << 15:
        return True  # NumPy would read all of b again for each few rows.
    if min(m, n) == 1:
        return m == 1 and n > 1 and rows >= 100  # NumPy calls BLAS for each of these vectors.
    if x[ROLE_A].data == x[ROLE_B].data and m == n:
        return False  # NumPy computes one triangle of a @ a.T, as we do.
    cdef bint is_thin = min(m, n) <= (4 if kind(x[ROLE_A].dtype) == COMPLEX else 16)
    if is_thin and max(m, n) >= 64 and k >= 256 and m * n * k > 1e6:
        return True  # It does not repay BLAS's packing.
    # NumPy copies a matrix that BLAS cannot read, or before version 2.3 takes its plain loops.
    return k >= 16 and m * n * k >= 1 << 17 and not (
        suits_blas(&x[ROLE_A], product.m, product.k)
        and suits_blas(&x[ROLE_B], product.k, product.n)
    )
