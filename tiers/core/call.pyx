"""The life of a call: arguments, a `Problem`, a `Plan`, one tier, the result."""

from contextlib import nullcontext
from copy import copy

from tiers.core import plain
from tiers.core.operands.quantized import Quantized
from tiers.core.parallel import spinning

from tiers.core.plan cimport Plan
from tiers.core.problem cimport Problem, validate
from tiers.core.product cimport ROLE_OUT, Scalar, itemsize


cdef bint is_empty(Problem problem) noexcept:
    return problem.product.m == 0 or problem.product.n == 0 or problem.batch_count == 0


cdef bint drop_product(Problem problem) noexcept:
    """With alpha = 0 or k = 0 nothing may read a or b, so make both of them 0."""
    cdef Scalar* alpha = &problem.product.alpha
    if problem.product.k and (alpha.real != 0 or alpha.imag != 0 or alpha.integer != 0):
        return False
    problem.product.k, alpha[0] = 0, Scalar(0, 0, 0)
    return True


cdef object execute(Problem problem, object tier, Plan plan):
    cdef bint fresh = problem.arrays[ROLE_OUT] is None
    result = problem.allocate_result() if fresh else problem.destination
    if is_empty(problem):
        pass
    elif drop_product(problem) and not problem.on_device:
        plain.finish(problem, None)
    elif plan.threads > 1 and not problem.on_device:
        spinning.stop_spinning()
        try:
            tier.run(problem, plan)
        finally:
            spinning.allow_spinning()
    else:
        tier.run(problem, plan)

    if fresh and problem.destination is not None:
        with result.device if problem.on_device else nullcontext():
            problem.destination[...] = result
        result = problem.destination
    if problem.result_scale is not None:
        return Quantized._unchecked(result, problem.result_scale)
    return result


def make_gemm(choose, str default, str module):
    """Return the `gemm` of `module`. `choose(problem, name)` gives a tier and its plan."""

    def gemm(
        a, b, c=None, *, alpha=1, beta=1, trans_a=False, trans_b=False, bias=None,
        activation=None, out=None, out_dtype=None, compute=None, reproducible=False,
        threads=None, tier=default,
    ):
        """Return ``activation(alpha * op(a) @ op(b) + beta * c + bias)``.

        Parameters
        ----------
        a, b : array_like, CuPy array, Quantized, BlockQuantized or Prepacked
            Vectors, matrices or stacks of matrices, with any strides. Batch axes broadcast.
            An array that offers DLPack is not copied. Labels, as in pandas, are ignored:
            elements are paired by position.
        c : array_like, optional
            An addend that broadcasts to the result. It is not changed, unless it is `out`.
        alpha, beta : number
            ``alpha=0`` never reads `a` or `b`, and ``beta=0`` never reads `c`.
        trans_a, trans_b : bool or {"N", "T", "C"}
            Transpose the last two axes. "C" also conjugates.
        bias : array_like, optional
            Of shape ``(n,)``, or ``(m, 1)`` for one value a row.
        activation : {"relu", "relu6", "gelu", "gelu_tanh", "sigmoid", "tanh", "silu"}, optional
            Applied before the result is rounded to its dtype.
        out : array, optional
            Where to write the result. It may be `c`, or overlap any input.
        out_dtype : dtype-like, optional
            The result's dtype. It must be named, here or by `out`, if `a` and `b` differ.
        compute : {"float16", "tf32", "int8", "strassen"}, optional
            Permit sums of lower precision. "int8" permits rounding a float `a` to 8 bits, beside
            quantized weights. "strassen" permits fewer multiplications, whose error is bounded
            for the whole matrix and not for each element.
        reproducible : bool
            Sum in one fixed order, so that a result's bits depend only on its row and column.
        threads : int, optional
            The most threads to use. By default, one for each CPU, unless a limit is set.
        tier : str
            "auto", a tier such as "packed", or a variant such as "blocked:ikj".

        Returns
        -------
        array or Quantized
            `out` if it was given. Two `Quantized` operands give a `Quantized` of int32, unless
            the result is named as float32.

        Raises
        ------
        ValueError
            For shapes and option values.
        TypeError
            For dtypes and operand types.
        UnsupportedError
            If the named tier cannot do this call here.

        Examples
        --------
        >>> import tiers
        >>> tiers.gemm([[1., 2.], [3., 4.]], [[1., 0.], [0., -1.]], alpha=2, activation="relu")
        array([[2., 0.],
               [6., 0.]])
        """
        cdef Problem problem = validate(
            a, b, c, alpha, beta, trans_a, trans_b, bias, activation, out, out_dtype, compute,
            reproducible, threads,
        )
        chosen, plan = choose(problem, tier)
        result = execute(problem, chosen, plan)
        # The destination may be only our view of another library's `out`.
        return out if result is problem.destination else result

    # So that it pickles by name, as multiprocessing and Dask need.
    gemm.__module__, gemm.__qualname__ = module, "gemm"
    return gemm


def make_explain(choose, str module):
    """Return the `explain` that goes with ``make_gemm(choose, "auto", module)``."""

    def explain(
        a, b, c=None, *, alpha=1, beta=1, trans_a=False, trans_b=False, bias=None,
        activation=None, out=None, out_dtype=None, compute=None, reproducible=False,
        threads=None, tier="auto",
    ):
        """Return the `Plan` that `gemm` would run for these arguments, and compute nothing.

        Examples
        --------
        >>> import numpy as np, tiers
        >>> tiers.explain(np.ones((64, 64)), np.ones((64, 64)), tier="blocked").tier
        'blocked:tiles'
        """
        cdef Problem problem = validate(
            a, b, c, alpha, beta, trans_a, trans_b, bias, activation, out, out_dtype, compute,
            reproducible, threads,
        )
        cdef Plan plan = choose(problem, tier)[1]
        plan.describe(problem)
        if plan.choice is not None:
            plan.reason += f"; {plan.choice}"
        if is_empty(problem):
            return Plan(plan.tier, "empty", "the result has no elements")
        if drop_product(problem):
            plan = Plan(plan.tier, "epilogue", "alpha or k is 0, so there is no product")
        if problem.destination is not None and problem.arrays[ROLE_OUT] is None:
            plan = copy(plan)  # The tier may keep its plan for later calls.
            plan.workspace_bytes += (
                problem.destination.size * itemsize(problem.product.matrix[ROLE_OUT].dtype)
            )
            plan.reason += "; out overlaps an input, so the result is copied into it"
        return plan

    explain.__module__, explain.__qualname__ = module, "explain"
    return explain
