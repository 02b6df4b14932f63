# The inner loops of a search. Each writes a line: a run of results along one axis.

cdef enum:
    LONGEST_LINE = 256


cdef inline Py_ssize_t search_line(
    const char* a, Py_ssize_t a_step, const char* b, Py_ssize_t b_step, char* out, Walk line,
    Py_ssize_t depth,
) noexcept nogil:
    """Search one line as far as `depth` along k, and return about how many steps it took."""
    if line.size >= 8 and line.a == 0 and line.b == 1:
        return eight_results_at_once(a, a_step, b, b_step, out, line, depth)
    if line.size >= 8 and line.b == 0 and line.a == 1:
        return eight_results_at_once(b, b_step, a, a_step, out, line, depth)

    # Where nearly all is true, no loop is faster than this one.
    cdef Py_ssize_t size = line.size
    while depth and line.size and a[0] and b[0]:
        out[0] = True
        a, b, out, line.size = a + line.a, b + line.b, out + line.out, line.size - 1
    if line.size == 0:
        return 2 * size

    if depth >= 8 and a_step == 1 and b_step == 1:
        return eight_pairs_at_once(a, b, out, line, depth)
    if depth > 4 and line.size >= 4 and line.a == 0:
        return only_where_true(a, a_step, b, b_step, line.b, out, line, depth)
    if depth > 4 and line.size >= 4 and line.b == 0:
        return only_where_true(b, b_step, a, a_step, line.a, out, line, depth)
    if depth > 4:
        return four_pairs_at_once(a, a_step, b, b_step, out, line, depth)
    # With a constant depth, the compiler unrolls the loop along k.
    if depth == 4:
        return every_pair(a, a_step, b, b_step, out, line, 4)
    if depth == 3:
        return every_pair(a, a_step, b, b_step, out, line, 3)
    if depth == 2:
        return every_pair(a, a_step, b, b_step, out, line, 2)
    return every_pair(a, a_step, b, b_step, out, line, depth != 0)


cdef inline Py_ssize_t eight_results_at_once(
    const char* x, Py_ssize_t x_step, const char* y, Py_ssize_t y_step, char* out, Walk line,
    Py_ssize_t depth,
) noexcept nogil:
    """For a line whose results share the vector x, and whose vectors of y lie side by side."""
    cdef Py_ssize_t steps = 0, start, i, p
    cdef uint64_t found
    for start from 0 <= start < line.size by 8:
        i, found, p = min(start, line.size - 8), 0, 0  # The last eight may overlap the others.
        while p < depth and found != ALL_TRUE:
            if x[p * x_step]:
                found |= nonzero_bytes(load(y + i + p * y_step))
            p += 1
        store(found, out + i * line.out, line.out)
        steps += 8 + 2 * p
    return steps


cdef inline Py_ssize_t eight_pairs_at_once(
    const char* a, const char* b, char* out, Walk line, Py_ssize_t depth
) noexcept nogil:
    cdef Py_ssize_t steps = 0, last = depth - 8, p, _
    for _ in range(line.size):
        p = 0
        if a[0] and b[0]:
            out[0] = True
        else:
            while p < last and not any_of_eight(a + p, b + p):
                p += 8
            out[0] = p < last or any_of_eight(a + last, b + last)
        a, b, out, steps = a + line.a, b + line.b, out + line.out, steps + p
    return 3 * line.size + steps // 3


cdef inline Py_ssize_t only_where_true(
    const char* x, Py_ssize_t x_step, const char* y, Py_ssize_t y_step, Py_ssize_t y_next,
    char* out, Walk line, Py_ssize_t depth,
) noexcept nogil:
    """For a line whose results share the vector x. Each round tries x's next four true places."""
    cdef const char* places[4]
    cdef Py_ssize_t[LONGEST_LINE] still_false
    cdef Py_ssize_t left = line.size, steps = 0, p = 0, count, i, j, at
    cdef bint found
    for i in range(left):
        still_false[i], out[i * line.out] = i, False
    while left:
        count = 0
        while count < 4 and p < depth:
            places[count] = y + p * y_step
            count, p = count + (x[p * x_step] != 0), p + 1
        if count == 0:
            break
        for j in range(count, 4):
            places[j] = places[0]
        count, steps = 0, steps + 4 * left
        for j in range(left):
            i = still_false[j]
            at = i * y_next
            found = places[0][at] | places[1][at] | places[2][at] | places[3][at] != 0
            out[i * line.out], still_false[count] = found, i
            count += not found
        left = count
    return steps + 2 * p


cdef inline Py_ssize_t four_pairs_at_once(
    const char* a, Py_ssize_t a_step, const char* b, Py_ssize_t b_step, char* out, Walk line,
    Py_ssize_t depth,
) noexcept nogil:
    cdef Py_ssize_t steps = 0, last = depth - 4, p, _
    cdef const char* x
    for _ in range(line.size):
        p = 5
        if (a[0] and b[0]) or any_of(4, a + a_step, a_step, b + b_step, b_step):
            out[0] = True
        else:
            while p < last:
                x = a + p * a_step
                # Where a is false, b is not read: each of its elements may miss the cache.
                if x[0] | x[a_step] | x[2 * a_step] | x[3 * a_step]:
                    if any_of(4, x, a_step, b + p * b_step, b_step):
                        break
                p += 4
            out[0] = p < last or any_of(4, a + last * a_step, a_step, b + last * b_step, b_step)
        a, b, out, steps = a + line.a, b + line.b, out + line.out, steps + p
    return steps


cdef inline Py_ssize_t every_pair(
    const char* a, Py_ssize_t a_step, const char* b, Py_ssize_t b_step, char* out, Walk line,
    Py_ssize_t depth,
) noexcept nogil:
    """For so short a k, a mispredicted branch would cost more than stopping early saves."""
    cdef Py_ssize_t _
    for _ in range(line.size):
        out[0] = any_of(depth, a, a_step, b, b_step)
        a, b, out = a + line.a, b + line.b, out + line.out
    return (2 + depth) * line.size
