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
    TRIALS = 13  # scales that are tried for a block of int4
    LANES = 16  # They are tried side by side, in whole vectors.


cdef inline float nearest(float x, float low, float high) noexcept nogil:
    """Round half to even, within limits. Near 1.5 * 2**23 a float32 holds no fraction."""
    return min(max((x + <float>12582912) - <float>12582912, low), high)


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


cdef inline (float, float) range_of(const float* x, Py_ssize_t n) noexcept nogil:
    """Return the lowest and the highest of `x` and 0. With a NaN in `x`, one of them is NaN."""
    # The bits of positive floats are ordered as their values are, with NaN above infinity.
    cdef int32_t above = 0, below = 0
    for i in range(n):
        above = max(above, <int32_t>bits_of(x[i]))
        below = max(below, <int32_t>bits_of(-x[i]))
    return -float_of(below), float_of(above)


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
    cdef double low, high
    low, high = range_of(x, n)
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


def round_blocks(const float[:, ::1] x, int bits, uint8_t[:, :, ::1] codes, float[:, ::1] scales):
    """Round the rows of `x` into `codes`, of shape (rows, blocks, block), and `scales`."""
    cdef Py_ssize_t size = codes.shape[2], row, block, start
    with nogil:
        for row in range(codes.shape[0]):
            for block in range(codes.shape[1]):
                start = block * size
                scales[row, block] = round_block(
                    &x[row, start], min(size, x.shape[1] - start), bits, &codes[row, block, 0]
                )


cdef float round_block(const float* x, Py_ssize_t n, int bits, uint8_t* codes) except? -1 nogil:
    """Write the codes, and return their scale."""
    low, high = range_of(x, n)
    if not (high <= FLT_MAX and low >= -FLT_MAX):
        raise ValueError(NOT_FINITE)
    cdef float extreme = high if high >= -low else low, scale
    if bits == 4:
        scale = best_scale(x, n, extreme)
    else:  # So short a scale times any code is an exact float32.
        scale = shorten(max(fabsf(extreme) / 127, FLT_MIN), 8)
    cdef float middle = 1 << bits - 1, inverse = 1 / scale
    for i in range(n):
        codes[i] = <int>(nearest(x[i] * inverse, -middle, middle - 1) + middle)
    return scale if extreme else 0


cdef float best_scale(const float* x, Py_ssize_t n, float extreme) noexcept nogil:
    """Choose a block's scale for int4. `extreme` is its value of the largest magnitude.

    The integers run from -8 to 7, so the scale gets the sign that sends `extreme` to the longer
    side. Of several scales from extreme / -7 to extreme / -8.5, the one with the least weighted
    error wins, provided that none of its errors exceeds the bound of the first, |extreme| / 14.

    Each squared error is weighted by the magnitude of its value. Plain least squares would rather
    clip a block's large values, which gave a language model a worse perplexity than Q4_0's.
    """
    cdef float[LANES] scale, inverse, squares, worst
    cdef float steps, value, error, unit
    cdef int trial, best = 0
    for trial in range(LANES):
        steps = 7 + <float>trial / 8
        value = copysignf(max(fabsf(extreme) / steps, FLT_MIN), -extreme)
        scale[trial] = shorten(value, 16)  # It is stored as bfloat16.
        inverse[trial], squares[trial], worst[trial] = 1 / scale[trial], 0, 0
    for i in range(n):
        for trial in range(LANES):
            value = x[i] * inverse[trial]
            error = fabsf(value - nearest(value, -8, 7))
            squares[trial] += fabsf(value) * error * error
            worst[trial] = max(worst[trial], error)
    for trial in range(TRIALS):
        unit = fabsf(scale[trial] / extreme)  # Relative errors cannot overflow.
        squares[trial] = squares[trial] * unit * unit * unit
        if (
            squares[trial] < squares[best] and 14 * worst[trial] * unit <= 1
            and fabsf(<float>8 * scale[trial]) < INFINITY
        ):
            best = trial
    return scale[best]
