# Eight bools at a time, as the bytes of a little-endian word. Any byte but 0 is true.

cdef extern from * nogil:
    const uint64_t ALL_TRUE "0x8080808080808080ULL"  # the top bit of each byte
    int lowest_bit "__builtin_ctzll"(uint64_t bits)


cdef inline uint64_t load(const char* x) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, x, 8)
    return word


cdef inline uint64_t nonzero_bytes(uint64_t word) noexcept nogil:
    """Keep the top bit of each byte, set if the byte is not 0."""
    return (((word & ~ALL_TRUE) + ~ALL_TRUE) | word) & ALL_TRUE


cdef inline void store(uint64_t top_bits, char* out, Py_ssize_t step) noexcept nogil:
    """Write what `nonzero_bytes` gave as 8 bools."""
    cdef uint64_t word = top_bits >> 7
    cdef int i
    if step == 1:
        memcpy(out, &word, 8)
    else:
        for i in range(8):
            out[i * step] = word >> 8 * i


cdef inline bint any_of(
    Py_ssize_t count, const char* x, Py_ssize_t x_step, const char* y, Py_ssize_t y_step
) noexcept nogil:
    """Tell whether any of `count` pairs is true, without a branch."""
    cdef int found = 0
    cdef Py_ssize_t p
    for p in range(count):
        found |= x[p * x_step] * y[p * y_step]
    return found != 0


cdef inline bint any_of_eight(const char* x, const char* y) noexcept nogil:
    return nonzero_bytes(load(x)) & nonzero_bytes(load(y)) != 0


cdef inline uint64_t eight_bits(const char* x, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    """Return the next 8 bools as bits, or only `count` if there are no more."""
    if step == 1 and count >= 8:  # The multiplication moves the top bit of byte i to bit 56 + i.
        return nonzero_bytes(load(x)) * 0x0002040810204081ULL >> 56
    cdef uint64_t bits = 0
    cdef Py_ssize_t i
    for i in range(min(count, 8)):
        bits |= <uint64_t>(x[i * step] != 0) << i
    return bits


cdef inline void unpack(uint64_t bits, char* out, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    """Write `count` bits as bools."""
    cdef Py_ssize_t j = 0
    cdef uint64_t word
    while step == 1 and j + 8 <= count:  # Copy 8 bits to every byte, and keep bit i of byte i.
        word = (bits >> j & 0xFF) * 0x0101010101010101ULL & 0x8040201008040201ULL
        store(nonzero_bytes(word), out + j, 1)
        j += 8
    for j in range(j, count):
        out[j * step] = bits >> j & 1
