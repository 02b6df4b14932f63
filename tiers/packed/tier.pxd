from tiers.core.plan cimport Plan
from tiers.core.problem cimport Problem


cdef Plan plan_for(Problem problem, variant)
