# A variant is the kernels of one instruction set. These are the ones that this CPU can run.

cimport numpy as cnp
from libc.string cimport memset

from tiers.core.product cimport DT_FLOAT32, INTEGER, Exponents, itemsize, kind
from tiers.core.rules cimport accumulator_type, as_dtype, code_of
from tiers.packed.lesson.contract cimport Operand
from tiers.packed.plan.plan cimport Family, Isa, cheapest


cdef extern from "tiers/packed/isa/cpu.h":
    ctypedef struct InstructionSet:
        const char* name
        bint (*fill_if_runnable)(Isa*) noexcept

    const InstructionSet* INSTRUCTION_SETS
    void fill_fused(Isa* isa)
    const char* cpu_model(int* family, int* model)
    bint has_slow_cores()


@cython.final
cdef class Variant:
    cdef Isa isa
    cdef readonly str name

    def run_peak(self, dtype, Py_ssize_t rounds):
        """Run multiply-adds that touch no memory, and return how many operations they were."""
        cdef int code = code_of(as_dtype(dtype), "dtype")
        cdef double operations
        with nogil:
            operations = self.isa.peak[code](rounds)
        return operations


cdef dict runnable_variants():
    cdef const InstructionSet* row = INSTRUCTION_SETS
    cdef Variant variant
    found = {}
    while row.name:
        variant, name = Variant(), row.name.decode()
        if row.fill_if_runnable(&variant.isa):
            variant.name, found[name] = f"packed:{name}", variant
        row += 1
    return found


RUNNABLE = runnable_variants()
cdef Variant portable = RUNNABLE["portable"], best = list(RUNNABLE.values()).pop()
cdef Variant fused = Variant()
fill_fused(&fused.isa)


cpdef Variant find(object variant):
    """Return the variant of this name, or for None the best one."""
    return best if variant is None else RUNNABLE[variant]


cdef const Family* usual_family(object dtype, object variant) except NULL:
    """Return the family for large products of one dtype."""
    cdef int code = code_of(as_dtype(dtype), "dtype")
    cdef int sums = accumulator_type(code, code, code)
    return cheapest(&find(variant).isa, sums, code, code, code, 1 << 30)


def find_exponents(cnp.ndarray values):
    """Return the range of a contiguous array of floats, as product.h describes it."""
    cdef int code = code_of(values.dtype, "x")
    cdef Py_ssize_t count = values.size
    cdef Exponents found = Exponents(255, 0)
    cdef Operand x
    if kind(code) == INTEGER:
        return 0, 0
    memset(&x, 0, sizeof(x))
    x.matrix.data, x.matrix.col_stride, x.matrix.dtype = values.data, itemsize(code), code
    best.isa.find_exponents(&x, 0, 1, count, &found)
    return found.least, found.most


def identify_cpu():
    """Return its vendor, its family and model or else 0, and whether its cores are uneven."""
    cdef int family = 0, model = 0
    vendor = cpu_model(&family, &model).decode()
    return vendor, family, model, has_slow_cores()
