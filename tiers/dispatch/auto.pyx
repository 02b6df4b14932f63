"""Which tier runs a call. This is compiled because every call, however small, comes through."""

from tiers import packed as packed_tier
from tiers.core.protocol import plan_named
from tiers.dispatch.on_gpu import choose_on_gpu
from tiers.dispatch.registry import NAMES, load

from tiers.core.plan cimport Plan
from tiers.core.problem cimport Problem
from tiers.core.product cimport (
    COMPLEX, INTEGER, ROLE_A, ROLE_B, ROLE_BIAS, ROLE_OUT, Matrix, kind, needs_double,
)
from tiers.core.parallel.threads cimport default_threads
from tiers.packed.tier cimport plan_for

cdef object packed = packed_tier  # Cython would look an imported name up in each call.
# Below this many multiply-adds the choice is not worth its time, nor the loading of SciPy.
cdef double SMALLEST_FOR_BLAS = 1 << 15
cdef list rules = None  # those of crossovers.py, once a call has needed them


def choose(Problem problem, name):
    """Return the tier that `name` stands for, and its plan."""
    if not isinstance(name, str) or <str>name != "auto":
        return choose_named(problem, name)
    if problem.on_device:
        problem.compute = None if problem.compute == "strassen" else problem.compute
        return choose_on_gpu(problem)

    cdef double size = <double>problem.product.m * problem.product.n * problem.product.k
    if size < SMALLEST_FOR_BLAS or not is_plain(problem):
        return packed, plan_for(problem, None)

    cdef Plan plan
    cdef double crossover
    crossover, why_blas, why_packed = rule_for(problem)
    if size >= crossover:
        # The vendor is faster than packed here, even with Strassen's help.
        compute, problem.compute = problem.compute, None
        offer = load("blas").plan(problem, None)
        # A copy would cost more than the vendor gains.
        if isinstance(offer, Plan) and offer.path == "direct":
            plan = offer
            plan.choice = why_blas
            return load("blas"), plan
        problem.compute, why_packed = compute, "blas would have to copy it"
    plan = plan_for(problem, None)
    plan.choice = why_packed
    return packed, plan


cdef tuple choose_named(Problem problem, name):
    # These two run everywhere and are called on tiny products, so their names skip the checks.
    if isinstance(name, str) and (<str>name == "packed" or <str>name == "blas"):
        tier = load(name)
        if not isinstance(plan := tier.plan(problem, None), str):
            return tier, plan
    if not isinstance(name, str) or name.partition(":")[0] not in NAMES:
        raise ValueError(f"unknown tier {name!r}. Choose from auto, {', '.join(NAMES)}.")
    tier = load(name.partition(":")[0])
    return tier, plan_named(tier, name, problem)


cdef bint is_plain(Problem problem) noexcept:
    """Tell whether one call of BLAS would do all of it."""
    cdef const Matrix* x = problem.product.matrix
    return (
        x[ROLE_A].dtype == x[ROLE_B].dtype == x[ROLE_OUT].dtype == problem.sum_type
        and kind(problem.sum_type) != INTEGER
        and problem.batch_count == 1 and x[ROLE_BIAS].data == NULL
        and not (problem.product.activation or problem.prepacked or problem.reproducible)
        and (problem.compute is None or problem.compute == "strassen")
    )


cdef tuple rule_for(Problem problem):
    global rules
    if rules is None:
        from tiers.dispatch import crossovers
        rules = crossovers.load_rules()
    cdef Py_ssize_t thin = min(problem.product.m, problem.product.n)
    cdef int dtype = 2 * (kind(problem.sum_type) == COMPLEX) + needs_double(problem.sum_type)
    cdef int index = 2 * (3 * dtype + (thin > 1) + (thin > 32))
    cdef tuple alone = rules[index], threaded = rules[index + 1]
    if alone[0] == threaded[0]:  # Counting the threads takes a system call.
        return alone
    return threaded if (problem.max_threads or default_threads()) > 1 else alone


def forget_profile():
    """Read the tuned profile again when it is next needed."""
    global rules
    rules = None
