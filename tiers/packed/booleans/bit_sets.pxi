# A row of the result as the union of rows of b, each packed into bits.

cdef struct BitSets:
    uint64_t* words
    const char* packed        # the matrix that they hold
    Watch* watch


cdef inline double price_of(Item item) noexcept nogil:
    """Estimate the steps of packing b and writing the result. The weights are measured."""
    cdef double m = item.m, n = item.n, k = item.k
    # A broadcast b would be expanded.
    if n < 8 or item.b.row_stride == 0 or item.b.col_stride == 0 or k * n > 1e15:
        return INFINITY
    cdef double packing = 8 + n * (0.25 if item.b.col_stride == 1 else 1.25)
    cdef double writing = 30 + n * (0.25 if item.out.col_stride == 1 else 2)
    return 100 + k * packing + m * writing


cdef inline void unite_all(Item first, const Walk* batch, int rank, BitSets* sets) noexcept nogil:
    cdef Py_ssize_t _
    if rank == 0:
        unite(first, sets)
        return
    for _ in range(batch.size):
        unite_all(first, batch + 1, rank - 1, sets)
        if interrupted(sets.watch):
            return
        first.a.data += batch.a
        first.b.data += batch.b
        first.out.data += batch.out


cdef inline void unite(Item item, BitSets* sets) noexcept nogil:
    """Multiply one item by bit sets."""
    cdef Py_ssize_t words = words_for(item.n), i, p, w, low, high
    cdef uint64_t* possible = sets.words  # the columns of b that hold a true
    cdef uint64_t* missing = possible + words  # those of them that are still false in this row
    cdef uint64_t* rows = missing + words
    cdef const uint64_t* row
    cdef uint64_t selected
    if sets.packed != item.b.data:
        if not pack(&item, rows, possible, sets.watch):
            return
        sets.packed = item.b.data

    for i in range(item.m):
        memcpy(missing, possible, 8 * words)
        low, high, p = 0, words, 0  # Only the words from low to high may have bits left.
        while p < item.k and low < high:
            selected = eight_bits(address(&item.a, i, p), item.a.col_stride, item.k - p)
            while selected:
                row = rows + (p + lowest_bit(selected)) * words
                selected &= selected - 1
                for w in range(low, high):
                    missing[w] &= ~row[w]
            while low < high and missing[low] == 0:
                low += 1
            while low < high and missing[high - 1] == 0:
                high -= 1
            p += 8
        for w in range(words):
            unpack(
                possible[w] & ~missing[w], address(&item.out, i, 64 * w), item.out.col_stride,
                min(item.n - 64 * w, 64),
            )
        if i % 16 == 15 and interrupted(sets.watch):
            return


cdef inline bint pack(
    const Item* item, uint64_t* rows, uint64_t* possible, Watch* watch
) noexcept nogil:
    """Pack b in squares of 64, which suit the cache whichever way b is stored. False is Ctrl-C."""
    cdef Py_ssize_t words = words_for(item.n), top, w, p, j
    cdef uint64_t word
    memset(possible, 0, 8 * words)
    for top from 0 <= top < item.k by 64:
        for w in range(words):
            for p in range(top, min(top + 64, item.k)):
                word = 0
                for j from 64 * w <= j < min(64 * w + 64, item.n) by 8:
                    word |= eight_bits(
                        address(&item.b, p, j), item.b.col_stride, item.n - j
                    ) << (j & 63)
                rows[p * words + w] = word
                possible[w] |= word
        if top and interrupted(watch):
            return False
    return True


cdef inline Py_ssize_t words_for(Py_ssize_t bits) noexcept nogil:
    return (bits + 63) // 64
