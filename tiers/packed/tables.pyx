"""What this CPU offers: a table of kernels for each instruction set that it has, and its caches."""

cimport cython

from tiers.core.rules cimport accumulator_type, as_dtype, code_of
from tiers.core.product cimport itemsize


cdef extern from "tiers/packed/kernels/isa/cpu.h":
    void fill_portable(Table* table)
    bint try_emulated(Table* table)
    bint try_avx2(Table* table, bint vnni)
    bint try_avx512(Table* table, bint vnni)
    bint try_neon(Table* table)
    long cache_bytes(int level)


@cython.final
cdef class Variant:
    """The kernels of one instruction set. They are `fused` if a multiply-add rounds once."""

    def __init__(self, str name, bint fused=True):
        self.name, self.fused = f"packed:{name}", fused

    cdef const Family* cheapest(self, int sums, int a, int b, int result, Py_ssize_t rows) noexcept:
        """Choose among the families that suit these dtypes, and this many rows and columns."""
        cdef const Family* best = NULL
        cdef const Family* family
        cdef unsigned operands = 1 << a | 1 << b
        for i in range(self.table.count):
            family = &self.table.family[i]
            if (
                family.sums == sums and rows >= family.least_rows
                and (operands & ~family.takes == 0 or itemsize(result) <= family.low_bytes)
                and (best == NULL or family.cost < best.cost)
            ):
                best = family
        return best

    def run_peak(self, bint double_precision, long rounds):
        """Run multiply-adds that touch no memory, and return how many operations they were."""
        cdef double operations
        with nogil:
            operations = self.table.peak[double_precision](rounds)
        return operations


cdef Variant portable = Variant("portable", fused=False), emulated = Variant("emulated")
cdef Variant avx2 = Variant("avx2"), avx512 = Variant("avx512"), neon = Variant("neon")
fill_portable(&portable.table)

# Slowest first. "emulated" is no step of the ladder: see kernels/isa/emulated.cpp.
RUNNABLE = {"emulated": emulated} if try_emulated(&emulated.table) else {}
RUNNABLE["portable"] = portable
if try_avx2(&avx2.table, True):
    RUNNABLE["avx2"] = avx2
if try_avx512(&avx512.table, True):
    RUNNABLE["avx512"] = avx512
if try_neon(&neon.table):
    RUNNABLE["neon"] = neon
cdef Variant best = list(RUNNABLE.values()).pop()

# Where the system does not say, guess small: a block that is too big costs more than a small one.
cdef Caches sizes = Caches(
    cache_bytes(1) or 32 << 10, cache_bytes(2) or 512 << 10, cache_bytes(3) or 8 << 20
)
CACHE_BYTES = (sizes.l1, sizes.l2, sizes.l3)


cpdef Variant find(object variant):
    """Return the variant of this name, or for None the best one. A `Variant` stands for itself."""
    return best if variant is None else variant if type(variant) is Variant else RUNNABLE[variant]


def without_vnni(str name):
    """Return "avx2" or "avx512" as a CPU without VNNI has it, so that tests can run that code."""
    cdef Variant variant = Variant(name)
    cdef Table* table = &variant.table
    if not (try_avx2(table, False) if name == "avx2" else try_avx512(table, False)):
        raise ValueError(f"this CPU lacks {name}.")
    return variant


cdef const Family* usual_family(object dtype, object variant) except NULL:
    """Return the family for large products of one dtype."""
    cdef int code = code_of(as_dtype(dtype), "dtype")
    return find(variant).cheapest(accumulator_type(code, code, code), code, code, code, 1 << 30)


cdef const Caches* caches() noexcept nogil:
    return &sizes
