# The tally counts and times calls, by the caller's line, the function, the dtype and the verdict.
# Its rows lie in shared memory, since a pool's workers are killed before they could report.

import mmap
import os

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset


cdef extern from "tiers/core/system/system.h":
    int64_t nanoseconds_now()
    int64_t __sync_fetch_and_add(int64_t* counter, int64_t amount)

cdef extern from "Python.h":
    ctypedef struct PyFrameObject
    PyFrameObject* PyEval_GetFrame()
    object code_in "(PyObject*)PyFrame_GetCode"(PyFrameObject* frame)
    int PyFrame_GetLasti(PyFrameObject* frame)

cdef enum:
    ROWS = 8192
    SITES = 4096

# A process adds only to rows of its own, since cores that share one slow each other down.
cdef struct Row:
    int64_t calls, nanoseconds, longest, process
    char[480] text  # The place, the function, why it was left, and the operands.

# Row 0 counts the rows that were claimed. Rows 1 and 2 take what does not fit, taken and left.
cdef enum:
    FIRST_ROW = 3

cdef uint64_t SCRAMBLE = 0x9E3779B97F4A7C15  # Multiplying by it mixes a key's bits.
# We name the line that called into these.
cdef tuple LIBRARIES = ("numpy", "pandas", "torch", "opt_einsum", "tiers")
cdef Tally current_tally = None


@cython.final
cdef class Tally:
    """It lies in the file at `path`, which other processes may share, or else only in memory."""

    cdef unsigned char[::1] memory
    cdef Row* rows
    cdef dict row_numbers
    cdef uint64_t small_calls
    # A site is one instruction that calls us. This caches each one's row, or -1 in a library. It
    # holds the code, so that no other code can get its address.
    cdef uint64_t[SITES] keys
    cdef int[SITES] site_rows
    cdef list codes

    def __init__(self, path=None):
        size = ROWS * sizeof(Row)
        if path is None:
            self.memory = mmap.mmap(-1, size)
        else:
            # Processes that append at once only make the file longer than it need be.
            with open(path, "ab+") as file:
                file.write(bytes(max(size - file.tell(), 0)))
                file.flush()
                self.memory = mmap.mmap(file.fileno(), size)
        self.rows = <Row*>&self.memory[0]
        self.forget_rows()

    cdef forget_rows(self):
        self.row_numbers, self.codes = {}, [None] * SITES
        memset(self.keys, 0, sizeof(self.keys))

    cdef add(self, name, why, Values operands, Py_ssize_t count, int64_t nanoseconds, int weight):
        cdef uint64_t what = hash(name) + 3 * <uint64_t>hash(why), key
        for i in range(count):
            if cnp.PyArray_Check(<object>operands[i]):
                what += <uint64_t>cnp.PyArray_TYPE(<cnp.ndarray>operands[i]) << 32
                break
        cdef int number = -1, site
        frame = <object>PyEval_GetFrame() if PyEval_GetFrame() else None
        while frame is not None:
            code = code_in(<PyFrameObject*>frame)
            key = (what + <size_t><void*>code) * SCRAMBLE + PyFrame_GetLasti(<PyFrameObject*>frame)
            site = (key * SCRAMBLE >> 32) % SITES
            number = self.site_rows[site]
            if self.keys[site] != key:
                number = self.row_for(frame, what)
                self.keys[site], self.site_rows[site], self.codes[site] = key, number, code
            if number >= 0:
                break
            frame = frame.f_back

        cdef Row* row = &self.rows[number if FIRST_ROW <= number < ROWS else 1 + (why is not None)]
        # Text is slow to make, so it is renewed only for a call that took much longer.
        if FIRST_ROW <= number < ROWS and nanoseconds >= 2 * row.longest:
            row.longest, row.process = nanoseconds + 1, os.getpid()
            words = [in_short(<object>x) for x in operands[:count] if <object>x is not None]
            text = "\0".join([place_of(frame), name, why or "", " ".join(words)])
            text = text.encode(errors="replace")[:sizeof(row.text)].ljust(sizeof(row.text), b"\0")
            memcpy(row.text, <char*>text, sizeof(row.text))
        __sync_fetch_and_add(&row.calls, weight)
        __sync_fetch_and_add(&row.nanoseconds, weight * nanoseconds)

    cdef int row_for(self, frame, uint64_t what) except -2:
        if str(frame.f_globals.get("__name__")).partition(".")[0] in LIBRARIES:
            return -1
        key = place_of(frame), what
        if key not in self.row_numbers:
            self.row_numbers[key] = FIRST_ROW + __sync_fetch_and_add(&self.rows[0].calls, 1)
        return self.row_numbers[key]

    def read(self):
        """Return (place, function, why it was left or "", operands, calls, seconds, process)s."""
        found = []
        for i in range(1, min(FIRST_ROW + self.rows[0].calls, ROWS)):
            row = &self.rows[i]
            texts = row.text[:sizeof(row.text)].decode(errors="replace").split("\0") + [""] * 3
            if i < FIRST_ROW:
                texts = ["elsewhere", "", "various" * (i == 2), ""]
            if row.calls:
                found.append((*texts[:4], row.calls, row.nanoseconds * 1e-9, row.process))
        return found


cdef str place_of(frame):
    file = frame.f_code.co_filename
    if file == "<dynamic-code>":  # That is what cloudpickle leaves for joblib's and Dask's workers.
        file = str(frame.f_globals.get("__file__", file))
    return f"{file[max(len(file) - 250, 0):]}:{frame.f_lineno}"


cdef str in_short(x):
    if cnp.PyArray_Check(x):
        x = np.asarray(x)
        return f"{x.dtype.name}[{','.join(map(str, x.shape))}]"
    return " ".join(x.split()) if isinstance(x, str) else type(x).__name__


cdef inline int weight_of(bint is_small) noexcept:
    """Return how many calls this one counts for.

    Counting would slow a loop of tiny calls. So after many, one in 16 stands for the others too.
    """
    if current_tally is None:
        return 0
    current_tally.small_calls += is_small
    if is_small and current_tally.small_calls > 10_000:
        return 16 if current_tally.small_calls * SCRAMBLE >> 60 == 0 else 0
    return 1


cdef count_call(name, why, Values operands, Py_ssize_t count, int64_t start, int weight):
    cdef Tally tally = current_tally  # Another thread may replace that meanwhile.
    if tally is not None and Py_IsInitialized():
        tally.add(name, why, operands, count, nanoseconds_now() - start, weight)


def use_tally(Tally tally):
    """Count in `tally` from now on, or nowhere for None. Return the one that was in use."""
    global current_tally
    tally, current_tally = current_tally, tally
    return tally


def count_torch_product(name, dtype, flops, seconds):
    size = f"{flops:,} flops"
    cdef PyObject* operand = <PyObject*>size
    count_call(f"{name} {dtype}", None, &operand, 1, nanoseconds_now() - int(seconds * 1e9), 1)


def _leave_parents_rows():
    if current_tally is not None:
        current_tally.forget_rows()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_parents_rows)
