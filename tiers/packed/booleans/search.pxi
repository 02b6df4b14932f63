# Searching a whole batch, a line of results at a time, for as long as that is the cheaper method.

# This bounds the time between two looks at the progress and at Ctrl-C.
cdef enum:
    DEEPEST_LINE = 1 << 16


cdef struct Search:
    Py_ssize_t k, a_step, b_step
    Walk line
    double results, done      # how many there are in all, and how many are written
    double steps, next_look
    double price              # of the whole batch by bit sets, in steps
    Watch* watch


cdef inline bint search(
    const Item* item, const Walk* batch, int rank, double price, Watch* watch
) noexcept nogil:
    """Search for every result. Return False on finding that bit sets would cost less."""
    cdef Walk[MAX_RANK + 2] walks
    memcpy(walks, batch, rank * sizeof(Walk))
    walks[rank] = Walk(item.m, item.a.row_stride, 0, item.out.row_stride)
    walks[rank + 1] = Walk(item.n, 0, item.b.col_stride, item.out.col_stride)

    # Lines run along the innermost axis that is long, and the other axes keep their order.
    cdef int axis, along = 0, others = 0
    cdef double results = 1
    for axis in range(rank + 2):
        results *= walks[axis].size
        if walks[axis].size >= min(walks[along].size, 16):
            along = axis
    cdef Search s = Search(
        item.k, item.a.col_stride, item.b.row_stride, walks[along], results, 0, 0, 64, price, watch
    )
    for axis in range(rank + 2):
        if axis != along and walks[axis].size > 1:
            walks[others] = walks[axis]
            others += 1

    # The first lines are short, so that little is lost if the search gives way.
    cdef Py_ssize_t start = 0, size = s.line.size, length = 8 + 2048 // (item.k + 8)
    while start < size:
        s.line.size = min(length, size - start, LONGEST_LINE)
        if not search_lines(
            &s, walks, others, item.a.data + start * s.line.a, item.b.data + start * s.line.b,
            item.out.data + start * s.line.out,
        ):
            return interrupted(watch)
        start, length = start + s.line.size, 4 * s.line.size
    return True


cdef inline bint search_lines(
    Search* s, const Walk* walks, int rank, const char* a, const char* b, char* out
) noexcept nogil:
    """Search a line at each position of `walks`. Return whether to go on."""
    cdef Py_ssize_t i
    if rank:
        for i in range(walks.size):
            if not search_lines(
                s, walks + 1, rank - 1, a + i * walks.a, b + i * walks.b, out + i * walks.out
            ):
                return False
        return True

    s.steps += search_line(a, s.a_step, b, s.b_step, out, s.line, min(s.k, DEEPEST_LINE))
    s.done += s.line.size
    for i in range(s.line.size if s.k > DEEPEST_LINE else 0):
        search_deeper(s, a + i * s.line.a, b + i * s.line.b, out + i * s.line.out)
    if s.steps < s.next_look:
        return True
    s.next_look = s.steps + min(s.price / 16, 1e6)
    return s.steps / s.done * (s.results - s.done) <= 1.25 * s.price and not interrupted(s.watch)


cdef inline void search_deeper(Search* s, const char* a, const char* b, char* out) noexcept nogil:
    """Go on with one result of a very long k."""
    cdef Py_ssize_t p = DEEPEST_LINE
    while p < s.k and not out[0] and not interrupted(s.watch):
        s.steps += search_line(
            a + p * s.a_step, s.a_step, b + p * s.b_step, s.b_step, out, Walk(1, 0, 0, 0),
            min(s.k - p, DEEPEST_LINE),
        )
        p += DEEPEST_LINE
