"""Rounding floats to 8 or 4 bits. The loops are simple enough for the compiler to vectorise."""

cimport numpy as cnp
from libc.float cimport FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, copysignf, fabsf, rint
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

cnp.import_array()

NOT_FINITE = (
    "cannot quantize x: it holds NaN, infinity or a number beyond float32. "
    "Only finite values have a scale; see np.nan_to_num."
)

cdef enum:
    LANES = 32  # the most lines that are rounded side by side
    LONGEST_BLOCK = 256
    TRIALS = 13  # scales that are tried for a block of int4


cdef inline float nearest(float x, float low, float high) noexcept nogil:
    """Round half to even, within limits. Near 1.5 * 2**23 a float32 holds no fraction."""
    return min(max((x + <float>12582912) - <float>12582912, low), high)


cdef inline float larger(float x, float y) noexcept nogil:
    return x if fabsf(x) > fabsf(y) else y


cdef inline uint32_t bits_of(float x) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &x, 4)
    return bits


cdef inline float float_of(uint32_t bits) noexcept nogil:
    cdef float x
    memcpy(&x, &bits, 4)
    return x


cdef inline float shorten(float x, int low_bits) noexcept nogil:
    return float_of(bits_of(x) >> low_bits << low_bits)


# A scale for each row


def round_rows(cnp.ndarray x, bint symmetric, bint each_row):
    """Return the data, scale and zero point of C-ordered float32s, by the rules of `quantize`.

    Return None if a number is near the end of float32 or is not finite, which `quantize` sees to.
    """
    cdef cnp.npy_intp shape[64]
    cdef int rank = x.ndim
    for axis in range(rank):
        shape[axis] = x.shape[axis] if each_row and axis < rank - 1 else 1
    cdef cnp.ndarray scale = cnp.PyArray_EMPTY(rank, shape, cnp.NPY_FLOAT32, False)
    cdef cnp.ndarray zero_point = cnp.PyArray_EMPTY(rank, shape, cnp.NPY_INT32, False)
    cdef cnp.ndarray data = cnp.PyArray_EMPTY(
        rank, x.shape, cnp.NPY_INT8 if symmetric else cnp.NPY_UINT8, False
    )
    cdef Py_ssize_t row, length = x.shape[rank - 1] if each_row else cnp.PyArray_SIZE(x)
    cdef Py_ssize_t rows = cnp.PyArray_SIZE(scale)
    with nogil:
        for row in range(rows):
            if not round_row(
                <float*>x.data + row * length, length, symmetric,
                <uint8_t*>data.data + row * length, <float*>scale.data + row,
                <int32_t*>zero_point.data + row,
            ):
                with gil:
                    return None
    cnp.PyArray_CLEARFLAGS(scale, cnp.NPY_ARRAY_WRITEABLE)
    cnp.PyArray_CLEARFLAGS(zero_point, cnp.NPY_ARRAY_WRITEABLE)
    return data, scale, zero_point


cdef bint round_row(
    const float* x, Py_ssize_t n, bint symmetric, uint8_t* data, float* scale, int32_t* zero_point
) noexcept nogil:
    """Return False if a number is too large, or NaN."""
    # The bits of positive floats are ordered as their values are, with NaN above infinity.
    cdef int32_t above = 0, below = 0
    cdef Py_ssize_t i
    for i in range(n):
        above = max(above, <int32_t>bits_of(x[i]))
        below = max(below, <int32_t>bits_of(-x[i]))
    cdef double high = float_of(above), low = -float_of(below)
    if not (high <= FLT_MAX / 2 and low >= -FLT_MAX / 2):
        return False

    cdef double exact = max(high, -low) / 127 if symmetric else (high - low) / 255
    cdef float step = max(exact, FLT_MIN) if exact else 1
    cdef int zero = 0 if symmetric else <int>rint(-low / step)
    cdef float least = -127 if symmetric else -zero, most = 127 if symmetric else 255 - zero
    for i in range(n):
        data[i] = <int>nearest(x[i] / step, least, most) + zero
    scale[0], zero_point[0] = step, zero
    return True


# A scale for each block


def round_blocks(const float[:, :] x, int bits, uint8_t[:, :, ::1] codes, float[:, ::1] scales):
    """Round the rows of `x` into `codes`, of shape (rows, blocks, block), and `scales`."""
    cdef float values[LONGEST_BLOCK][LANES]
    cdef float extreme[LANES]
    cdef float scale[LANES]
    cdef float middle = 1 << bits - 1, value, inverse
    cdef Py_ssize_t size = codes.shape[2], first, lines, block, start, p, lane
    with nogil:
        for first from 0 <= first < x.shape[0] by LANES:
            lines = min(LANES, x.shape[0] - first)
            for block in range(codes.shape[1]):
                start = block * size
                for lane in range(lines):
                    extreme[lane] = 0
                    for p in range(size):
                        value = 0
                        if start + p < x.shape[1]:
                            value = x[first + lane, start + p]
                        if not fabsf(value) <= FLT_MAX:
                            raise ValueError(NOT_FINITE)
                        values[p][lane] = value
                for p in range(size):
                    for lane in range(lines):
                        extreme[lane] = larger(values[p][lane], extreme[lane])

                if bits == 4:
                    search_scales(values, lines, size, extreme, scale)
                for lane in range(lines):
                    if bits == 8:  # So short a scale times any code is an exact float32.
                        scale[lane] = shorten(max(fabsf(extreme[lane]) / 127, FLT_MIN), 8)
                    scales[first + lane, block] = scale[lane] if extreme[lane] else 0
                    inverse = 1 / scale[lane]
                    for p in range(size):
                        value = nearest(values[p][lane] * inverse, -middle, middle - 1)
                        codes[first + lane, block, p] = <uint8_t>(value + middle)


cdef void search_scales(
    float[LONGEST_BLOCK][LANES] values, Py_ssize_t lines, Py_ssize_t size, const float* extreme,
    float* best,
) noexcept nogil:
    """Choose each block's scale for int4. `extreme` is its value of the largest magnitude.

    The integers run from -8 to 7, so the scale gets the sign that sends `extreme` to the longer
    side. Of several scales from extreme / -7 to extreme / -8.5, the one with the least weighted
    error wins, provided that none of its errors exceeds the bound of the first, |extreme| / 14.

    Each squared error is weighted by the magnitude of its value. Plain least squares would rather
    clip a block's large values, which gave a language model a worse perplexity than Q4_0's.
    """
    cdef float scale[LANES]
    cdef float inverse[LANES]
    cdef float squares[LANES]
    cdef float worst[LANES]
    cdef float least[LANES]
    cdef float steps, value, error, unit
    cdef Py_ssize_t trial, p, lane
    for trial in range(TRIALS):
        steps = 7 + trial / 8.0
        for lane in range(lines):
            scale[lane] = copysignf(max(fabsf(extreme[lane]) / steps, FLT_MIN), -extreme[lane])
            scale[lane] = shorten(scale[lane], 16)  # It is stored as bfloat16.
            inverse[lane], squares[lane], worst[lane] = 1 / scale[lane], 0, 0
        for p in range(size):
            for lane in range(lines):
                value = values[p][lane] * inverse[lane]
                error = fabsf(value - nearest(value, -8, 7))
                squares[lane] += fabsf(value) * error * error
                worst[lane] = max(worst[lane], error)
        for lane in range(lines):
            unit = fabsf(scale[lane] / extreme[lane])  # Relative errors cannot overflow.
            error = squares[lane] * unit * unit * unit
            if trial == 0 or (
                error < least[lane] and 14 * worst[lane] * unit <= 1
                and fabsf(<float>8 * scale[lane]) < INFINITY
            ):
                least[lane], best[lane] = error, scale[lane]
