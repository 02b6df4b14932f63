"""Finding a call's recipe and following it. It is compiled, since many sums take a microsecond."""

from functools import partial

import numpy as np
from numpy._core.multiarray import c_einsum

from tiers.core.arrays import to_out
from tiers.gpu.arrays import temporaries_beside
from tiers.interop.einsum import overflow, recipes
from tiers.interop.einsum.steps import cast, copy, sum_type

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint64_t
from libc.string cimport memset

from tiers.core.arrays cimport layout_of, may_overlap, overlaps_itself, strided_view, to_array

cnp.import_array()

cdef dict known = {}  # recipes, by `key_of` their calls
cdef Py_ssize_t MOST_KNOWN = 4096
# Planning takes about half a millisecond, and a program may never repeat a call. So `offer`
# declines a pair of few elements at sight. And unless the operands have many, it plans for the same
# subscripts only until that has cost `MOST_DEBT` nanoseconds more than it saved.
cdef dict debts = {}
cdef double PLANNING = 5e5, MOST_DEBT = 3e7, FEW_ELEMENTS = 1e3, MANY_ELEMENTS = 1e7
# The fingerprints of calls that `offer` declined, and its answers. This is quicker than `known`.
cdef enum:
    PLACES = 1024
cdef uint64_t[PLACES] declined
cdef list answers = [(recipes.UNUSUAL, None)] * PLACES
cdef tuple AUTO = recipes.AUTO
cdef tuple TOO_SMALL = (recipes.TOO_SMALL, None), UNUSUAL = (recipes.UNUSUAL, None)


def einsum(subscripts, *operands, out=None, dtype=None, order="K", casting="safe", optimize=True):
    """Evaluate an Einstein sum as `numpy.einsum` does, with its shapes and dtypes.

    It contracts pairs of operands with `gemm`, except where NumPy's own loops should be quicker.

    Parameters
    ----------
    subscripts : str
        Such as ``"ij,jk->ik"``. NumPy's form with a list of labels after each operand works too.
    *operands : array_like
    out : array, optional
        Of the result's shape.
    dtype, order, casting
        As in NumPy.
    optimize : bool, str, tuple or list
        Any form that NumPy takes, or a strategy or a path for `opt_einsum`. True, False and None
        all let us choose.

    Returns
    -------
    array or scalar
        Its axes lie in memory in whatever order was fastest, as they may in NumPy.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> q = k = np.ones((2, 5, 3, 8), np.float16)
    >>> tiers.einsum("bqhd,bkhd->bhqk", q, k).shape
    (2, 3, 5, 5)
    """
    if not isinstance(subscripts, str):
        subscripts, operands = recipes.read_lists((subscripts, *operands))
    arrays = [
        x if type(x) is cnp.ndarray else to_array(x, f"operand {i}") for i, x in enumerate(operands)
    ]
    path = AUTO if optimize is True else recipes.read_optimize(optimize)
    target = None if out is None else to_out(out, "out")
    result = evaluate(subscripts, arrays, target, dtype, order, casting, path)
    return result if out is None else out


cpdef evaluate(subscripts, list arrays, out, dtype=None, order="K", casting="unsafe", path=AUTO):
    """Return `einsum` of arrays, which is `out` if there is one."""
    options = dtype, order, casting, path
    key = key_of(subscripts, arrays, out, options)
    recipe = known.get(key) or learn(key, recipes.plan(subscripts, arrays, out, *options))
    if recipe.reason is not None:
        if recipe.dtype is not None:
            return cast(c_einsum(subscripts, *arrays, dtype="f", order=order), recipe.dtype)
        if out is None and dtype is None and order == "K" and casting == "safe":
            return c_einsum(subscripts, *arrays)
        given = {} if out is None else {"out": out}
        return c_einsum(subscripts, *arrays, dtype=dtype, order=order, casting=casting, **given)
    if out is not None and not can_fill(out, recipe.dtype, arrays):
        with temporaries_beside(out):
            copy(evaluate(subscripts, arrays, None, recipe.dtype, "K", casting, path), out)
        return out

    result = new_result(recipe, arrays[0]) if out is None else out
    if recipe.may_overflow:
        fill = partial(follow, recipe, subscripts, arrays, result)
        overflow.fill_in_range(result, subscripts, arrays, fill, partial(evaluate, path=path))
    else:
        follow(recipe, subscripts, arrays, result)
    return result if out is not None or result.ndim else result[()]


def offer(tuple arguments, dict options, bint forced):
    """Take a call of NumPy's `c_einsum`, if we are faster or `forced`, and give what it would.

    Return (None, the result), or (why NumPy must do it, None). A wrong call is left to NumPy too.
    """
    cdef Py_ssize_t elements = 0, count = 0
    for x in arguments:
        if type(x) is cnp.ndarray:
            elements, count = elements + cnp.PyArray_SIZE(<cnp.ndarray>x), count + 1
    if count == 0 or count < 3 and elements < FEW_ELEMENTS and not forced:
        return TOO_SMALL
    cdef uint64_t mark = fingerprint(arguments, 1 + forced)
    if options:
        mark = fingerprint(tuple(options.items()), mark)
    if declined[mark % PLACES] == mark:
        return answers[mark % PLACES]
    try:
        subscripts, operands = arguments[0], arguments[1:]
        if not isinstance(subscripts, str):
            subscripts, operands = recipes.read_lists(arguments)
        out, settings = read_options("forced" if forced else "accelerate", **options)
        if count != len(operands) or "out" in options and type(out) is not cnp.ndarray:
            return UNUSUAL
        arrays = list(operands)
        key = key_of(subscripts, arrays, out, settings)
        if (recipe := known.get(key)) is None:
            if debts.get(subscripts, 0) > MOST_DEBT and elements < MANY_ELEMENTS and not forced:
                recipe = recipes.Recipe("its shapes keep changing")
            else:
                recipe = learn(key, recipes.plan(subscripts, arrays, out, *settings))
                debts[subscripts] = debts.get(subscripts, 0) + PLANNING - recipe.saving
        if recipe.reason is not None:
            answers[mark % PLACES], declined[mark % PLACES] = (recipe.reason, None), mark
            return answers[mark % PLACES]
        if out is not None and not can_fill(out, recipe.dtype, arrays):
            return UNUSUAL
        result = new_result(recipe, arrays[0]) if out is None else out
        follow(recipe, subscripts, arrays, result)
    except (TypeError, ValueError, MemoryError):
        return UNUSUAL
    if recipe.may_overflow and overflow.may_differ(result, arrays):
        return "an intermediate may have overflowed", None
    return None, result if out is not None or result.ndim else result[()]


cdef uint64_t fingerprint(x, uint64_t mark, int depth=2) except? 0:
    """Mix into `mark` what matters of an argument. A rare clash only leaves a call to NumPy."""
    if depth and (type(x) is tuple or type(x) is list):
        for item in x:
            mark = fingerprint(item, mark, depth - 1)
    elif type(x) is cnp.ndarray:
        for axis in range((<cnp.ndarray>x).ndim):
            mark = mix(mix(mark, (<cnp.ndarray>x).shape[axis]), (<cnp.ndarray>x).strides[axis])
        mark = mix(mark, cnp.PyArray_TYPE(<cnp.ndarray>x))
    return mix(mark, hash(x) if type(x) is str or type(x) is int else 0)


cdef inline uint64_t mix(uint64_t mark, uint64_t word) noexcept:
    mark = (mark + word + 1) * <uint64_t>0x9E3779B97F4A7C15
    return mark ^ mark >> 32


def read_options(caller, /, out=None, dtype=None, order="K", casting="safe"):
    return out, (dtype, order, casting, AUTO, caller)


cdef tuple key_of(subscripts, list arrays, out, options):
    """Return all that a recipe may depend on: each array's device, dtype, shape and strides."""
    cdef list everything = arrays if out is None else [*arrays, out]
    cdef Py_ssize_t count = 0
    for array in everything:
        count += 1 + 2 * layout_of(array).ndim
    layouts = PyBytes_FromStringAndSize(NULL, count * sizeof(cnp.npy_intp))
    cdef cnp.npy_intp* word = <cnp.npy_intp*>PyBytes_AS_STRING(layouts)
    cdef cnp.ndarray x
    cdef int flags, axis
    for array in everything:
        x = layout_of(array)
        flags = 4 * (array is out) + 2 * (array is x) + cnp.PyArray_ISNOTSWAPPED(x)
        word[0] = cnp.PyArray_TYPE(x) << 16 | x.ndim << 8 | flags
        for axis in range(x.ndim):
            word[1 + 2 * axis], word[2 + 2 * axis] = x.shape[axis], x.strides[axis]
        word += 1 + 2 * x.ndim
    return subscripts, options, layouts


cdef learn(key, recipe):
    if len(known) >= MOST_KNOWN:
        forget()
    return known.setdefault(key, recipe)


cpdef forget():
    known.clear()
    debts.clear()
    memset(declined, 0, sizeof(declined))


cdef bint can_fill(out, dtype, list arrays) except -1:
    """Tell whether a step may write straight to `out`."""
    cdef cnp.ndarray x = layout_of(out)
    if x.dtype != dtype or not cnp.PyArray_ISWRITEABLE(x) or overlaps_itself(x):
        return False
    return not any([may_overlap(x, layout_of(y)) for y in arrays])


cdef new_result(recipe, beside):
    if type(beside) is cnp.ndarray:
        return np.ndarray(recipe.shape, recipe.dtype, None, 0, recipe.strides)
    memory = np.empty_like(beside, recipe.dtype, order="C", shape=recipe.shape)
    return strided_view(memory, recipe.shape, recipe.strides, True)


cpdef list follow(recipe, subscripts, arrays, result):
    """Fill `result` by the recipe. Return the intermediates that its last step read."""
    if type(result) is cnp.ndarray and not recipe.cut:
        return run(recipe.step, arrays, result)
    with temporaries_beside(result):
        if not recipe.cut:
            return run(recipe.step, arrays, result)
        by_halves(recipe, subscripts, arrays, result)
    return []


cdef list run(tuple step, arrays, out):
    function, inputs, (shape, strides) = step
    out, views, intermediates = strided_view(out, shape, strides, True), [], []
    for (shape, strides), position, earlier, size, dtype in inputs:
        if earlier is None:
            array = arrays[position]
        else:
            intermediates.append(array := np.empty_like(out, dtype, "C", False, size))
            run(earlier, arrays, array)
        views.append(strided_view(array, shape, strides, False))
    function(*views, out)
    return intermediates


cdef by_halves(recipe, subscripts, arrays, result):
    """Evaluate each half of the axes with the label `recipe.cut`, and add up if that is summed."""
    parts = []
    for i in range(2):
        operands = [half(x, own, recipe.cut, i) for x, own in zip(arrays, recipe.terms)]
        if recipe.cut in (labels := recipe.terms[len(arrays)]):
            evaluate(subscripts, operands, half(result, labels, recipe.cut, i), recipe.dtype)
        else:
            parts.append(evaluate(subscripts, operands, None, sum_type(recipe.dtype)))
    if parts:
        with np.errstate(all="ignore"):
            result[...] = parts[0] + parts[1]


cdef half(x, str labels, str cut, int which):
    return x[(*[
        slice(which * n // 2, (which + 1) * n // 2) if label == cut and n > 1 else slice(None)
        for label, n in zip(labels, x.shape)
    ], ...)]
