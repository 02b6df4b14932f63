from tiers.packed.planner cimport PackedPlan


cdef int put_in_words(PackedPlan plan) except -1
