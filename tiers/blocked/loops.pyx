"""The naive loops, compiled, then reordered, then cut into tiles. Each adds ``a @ b`` to `c`."""

from libc.stdint cimport uint32_t, uint64_t

from tiers.core.parallel.watch cimport Watch, listen_for_ctrl_c, start_watch

ctypedef float complex complex64
ctypedef double complex complex128

# Cython compiles each function once for each of these.
ctypedef fused number:
    float
    double
    complex64
    complex128
    uint32_t
    uint64_t

# A tile of b is 128 KiB, half of a small L2 cache. It is wide, to keep the inner loop long.
cdef enum:
    TILE_ROWS = 64
    TILE_DEPTH = 16
    TILE_WIDTH_BYTES = 8192

TILE = (TILE_ROWS, TILE_DEPTH, TILE_WIDTH_BYTES)


def ijk(const number[:, ::1] a, const number[:, ::1] b, number[:, ::1] c):
    """The same loops as in Python. The inner one walks down a column of b, a cache line a step."""
    cdef Py_ssize_t m = a.shape[0], k = a.shape[1], n = b.shape[1], i, j, p
    cdef Watch watch = start_watch()
    with nogil:
        for i in range(m):
            for j in range(n):
                for p in range(k):
                    c[i, j] = c[i, j] + a[i, p] * b[p, j]
                listen_for_ctrl_c(&watch, k)


cdef void add_row(number factor, const number* b, number* c, Py_ssize_t n) noexcept nogil:
    # Neighbours in memory, and no step waits for the last: the compiler makes this SIMD.
    for j in range(n):
        c[j] = c[j] + factor * b[j]


def ikj(const number[:, ::1] a, const number[:, ::1] b, number[:, ::1] c):
    """Swap two loops, and the inner one walks along rows. But each row of c reads all of b."""
    cdef Py_ssize_t m = a.shape[0], k = a.shape[1], n = b.shape[1], i, p
    cdef Watch watch = start_watch()
    with nogil:
        for i in range(m):
            for p in range(k):
                add_row(a[i, p], &b[p, 0], &c[i, 0], n)
                listen_for_ctrl_c(&watch, n)


def tiles(const number[:, ::1] a, const number[:, ::1] b, number[:, ::1] c):
    """Run `ikj` on tiles, so that many rows of c use a tile of b while it is in the cache."""
    cdef Py_ssize_t m = a.shape[0], k = a.shape[1], n = b.shape[1], i, p, i0, j0, p0, cols
    cdef Py_ssize_t width = TILE_WIDTH_BYTES // sizeof(number)
    cdef Watch watch = start_watch()
    with nogil:
        for i0 from 0 <= i0 < m by TILE_ROWS:
            for j0 from 0 <= j0 < n by width:
                cols = min(width, n - j0)
                for p0 from 0 <= p0 < k by TILE_DEPTH:
                    for i in range(i0, min(i0 + TILE_ROWS, m)):
                        for p in range(p0, min(p0 + TILE_DEPTH, k)):
                            add_row(a[i, p], &b[p, j0], &c[i, j0], cols)
                            listen_for_ctrl_c(&watch, cols)
