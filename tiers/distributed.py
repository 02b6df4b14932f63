"""`gemm` on Dask arrays, which are cut into blocks that may lie on several machines.

Each pair of blocks is one call of `tiers.gemm`. Where k spans several blocks, their products are
added in the accumulator's type, and the epilogue runs once, on the total. This module only builds
that graph: Dask schedules it, spills it to disk, and redoes what a lost worker held.
"""

from functools import partial
from typing import Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import tiers
from tiers.core import plain
from tiers.core.arrays import to_array
from tiers.core.problem import Problem, problem_of

try:
    import dask.array as da
except ImportError as error:
    raise ImportError(
        "tiers.distributed needs Dask: pip install 'dask[array,distributed]'"
    ) from error

__all__ = ["gemm"]

_Block: TypeAlias = NDArray[Any]
# A name for each axis, as in `einsum`: "i", "j", "k", and the batch's "1", "2"... leftwards.
_Axes: TypeAlias = tuple[str, ...]


def gemm(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike | None = None,
    *,
    alpha: complex = 1,
    beta: complex = 1,
    trans_a: bool | str = False,
    trans_b: bool | str = False,
    bias: ArrayLike | None = None,
    activation: str | None = None,
    out_dtype: DTypeLike | None = None,
    compute: Literal["float16", "tf32", "strassen"] | None = None,
    reproducible: bool = False,
    threads: int | None = None,
    tier: str = "auto",
) -> da.Array:
    """Return ``activation(alpha * op(a) @ op(b) + beta * c + bias)`` as a lazy Dask array.

    The rules for shapes, types and values are those of `tiers.gemm`, and so are the parameters
    that are not listed here. Bad arguments raise at once, and nothing is computed until you ask.

    Parameters
    ----------
    a, b, c, bias : Dask array or array_like
        The result has `a`'s chunks along its rows and `b`'s along its columns. Where the chunks
        of `a` and `b` differ, the finer ones are used. `c` and `bias` follow the result.
    reproducible : bool
        Gather all of k into one block, so that the bits are those of `tiers.gemm`.
    threads : int, optional
        The most threads for one block. By default 1, since Dask runs a task on every core.
    tier : str
        The tier that the workers multiply blocks on.

    Returns
    -------
    dask.array.Array

    Examples
    --------
    >>> import dask.array as da, tiers.distributed
    >>> a = da.ones((4, 3000), dtype="float16", chunks=(2, 1000))
    >>> gram = tiers.distributed.gemm(a, a, trans_b=True, alpha=0.5)
    >>> gram.chunks
    ((2, 2), (2, 2))
    >>> gram[0].compute().tolist()
    [1500.0, 1500.0, 1500.0, 1500.0]
    """
    product: dict[str, Any] = {
        "trans_a": trans_a,
        "trans_b": trans_b,
        "compute": compute,
        "reproducible": reproducible,
        "threads": 1 if threads is None else threads,
    }
    epilogue = {"alpha": alpha, "beta": beta, "activation": activation, "out_dtype": out_dtype}
    left, right = _lazy(a, "a"), _lazy(b, "b")
    addends = {name: _lazy(x, name) for name, x in (("c", c), ("bias", bias)) if x is not None}
    stand_ins = {k: _stand_in(x.shape, x.dtype) for k, x in dict(addends, a=left, b=right).items()}
    problem = problem_of(**stand_ins, **product, **epilogue)
    product["tier"], epilogue["out_dtype"] = tier, problem.dtype
    if problem.c is None:  # beta is 0, so no task may load it
        addends.pop("c", None)

    # A vector becomes a matrix for now, and the result loses that axis again at the end.
    added = [axis for axis, x in ((-2, left), (-1, right)) if x.ndim == 1]
    if "c" in addends:
        for axis in reversed(added):
            if addends["c"].ndim >= -axis:  # Otherwise it broadcasts along that axis already.
                addends["c"] = addends["c"][(..., None) if axis == -1 else (..., None, slice(None))]
    left, a_axes = _as_matrices(left, ("i", "k"), trans_a)
    right, b_axes = _as_matrices(right, ("k", "j"), trans_b)
    axes = (*_batch_axes(len(problem.batch)), "i", "j")

    chunks = _finer_chunks((left, a_axes), (right, b_axes))
    if problem.alpha == 0:  # no task may load a or b
        left, right, chunks["k"] = _without_k(left, a_axes), _without_k(right, b_axes), (0,)
    elif reproducible or problem.k <= 1:
        chunks["k"] = (problem.k,)
    operands = [*_aligned(left, a_axes, chunks), *_aligned(right, b_axes, chunks)]
    extras: list[Any] = []
    for name in ("c", "bias"):
        x = addends.get(name)
        extras += (None, None) if x is None else _aligned(x, axes[len(axes) - x.ndim :], chunks)

    if len(chunks["k"]) == 1:
        _check_tier(left, right, product | epilogue)
        result = _blockwise(partial(_whole, product | epilogue), axes, problem, operands + extras)
    else:
        # Signed integers wrap just as the unsigned accumulator does, and cuBLAS has no others.
        product["out_dtype"] = np.dtype(problem.accumulator.name.removeprefix("u"))
        _check_tier(left, right, product)
        sums = _sum_over_k(operands, axes, product)
        result = _blockwise(partial(_finish, epilogue), axes, problem, [sums, axes, *extras])
    # Dask's query planning has no squeeze, expand_dims or broadcast_to, so we index.
    return cast(da.Array, result[(..., *(0 if x in added else slice(None) for x in (-2, -1)))])


# Checking the arguments, without their data


def _lazy(x: object, name: str) -> da.Array:
    if isinstance(x, (tiers.Prepacked, tiers.Quantized, tiers.BlockQuantized)):
        method = "unpack" if isinstance(x, tiers.Prepacked) else "dequantize"
        raise TypeError(f"{name} is a {type(x).__name__}, not an array. Pass {name}.{method}().")
    lazy = x if isinstance(x, da.Array) else da.asarray(to_array(x, name))
    if not isinstance(to_array(lazy._meta, f"a block of {name}"), np.ndarray):
        raise TypeError(f"the blocks of {name} are on a GPU. Pass host blocks and tier='cublas'.")
    if np.isnan(lazy.shape).any():
        raise ValueError(f"{name} has shape {lazy.shape}. Call {name}.compute_chunk_sizes() first.")
    return lazy


def _stand_in(shape: tuple[int, ...], dtype: np.dtype[Any]) -> _Block:
    """Return an array of any size that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def _check_tier(a: da.Array, b: da.Array, options: dict[str, Any]) -> None:
    """Raise now what every task would raise later."""
    try:
        tiers.explain(_stand_in((1, 1), a.dtype), _stand_in((1, 1), b.dtype), **options)
    except tiers.UnsupportedError:
        # The workers may have a GPU or an instruction set that this machine lacks.
        if any(name.startswith(options["tier"]) for name in ("auto", *tiers.available())):
            raise


# Building the graph


def _batch_axes(rank: int) -> _Axes:
    return tuple(map(str, range(rank, 0, -1)))


def _as_matrices(x: da.Array, axes: _Axes, trans: bool | str) -> tuple[da.Array, _Axes]:
    """Name the axes of an operand as it is stored: each block's own `gemm` transposes it."""
    if trans and trans not in ("N", "n"):
        axes = axes[::-1]
    if x.ndim == 1:
        x = x[:, None] if axes[0] == "k" else x[None, :]
    return x, (*_batch_axes(x.ndim - 2), *axes)


def _finer_chunks(*operands: tuple[da.Array, _Axes]) -> dict[str, tuple[int, ...]]:
    """Choose each axis's chunks. Cutting at both operands' edges would leave thin blocks."""
    choices: dict[str, list[tuple[int, ...]]] = {}
    for x, axes in operands:
        for axis, sizes in zip(axes, x.chunks, strict=True):
            choices.setdefault(axis, []).append(tuple(filter(None, sizes)) or (0,))
    # An axis of size 1 broadcasts, so the other operand decides.
    return {axis: min(c, key=lambda s: (s == (1,), max(s))) for axis, c in choices.items()}


def _without_k(x: da.Array, axes: _Axes) -> da.Array:
    chunks = [(0,) if axis == "k" else sizes for axis, sizes in zip(axes, x.chunks, strict=True)]
    return cast(da.Array, da.zeros(tuple(map(sum, chunks)), dtype=x.dtype, chunks=tuple(chunks)))


def _aligned(
    x: da.Array, axes: _Axes, chunks: dict[str, tuple[int, ...]]
) -> tuple[da.Array, _Axes]:
    sizes = [(1,) if size == 1 else chunks[axis] for axis, size in zip(axes, x.shape, strict=True)]
    return x.rechunk(tuple(sizes)), axes


def _blockwise(task: Any, axes: _Axes, problem: Problem, arguments: list[Any]) -> da.Array:
    meta = np.empty((0,) * len(axes), problem.dtype)
    return cast(da.Array, da.blockwise(task, axes, *arguments, meta=meta, token="gemm"))


def _sum_over_k(operands: list[Any], axes: _Axes, options: dict[str, Any]) -> da.Array:
    """Multiply every pair of blocks, and add the products in a tree, so that k is parallel too."""
    meta = np.empty((0,) * (1 + len(axes)), options["out_dtype"])
    products = da.blockwise(
        partial(_product, options),
        ("k", *axes),
        *operands,
        adjust_chunks={"k": 1},
        meta=meta,
        token="gemm-product",
    )
    total = da.reduction(
        products,
        _add,
        _add,
        axis=0,
        keepdims=True,
        dtype=meta.dtype,
        concatenate=False,
        meta=meta,
        name="gemm-add",
    )
    return cast(da.Array, total[0])


# The tasks. None changes its arguments, which Dask may hand out again.


def _whole(
    options: dict[str, Any], a: list[_Block], b: list[_Block], c: _Block | None, bias: _Block | None
) -> _Block:
    return cast(_Block, tiers.gemm(a[0], b[0], c, bias=bias, **options))


def _product(options: dict[str, Any], a: _Block, b: _Block) -> _Block:
    return cast(_Block, tiers.gemm(a, b, **options)[np.newaxis])


def _add(terms: _Block | list[_Block], **_: object) -> _Block:
    first, *others = terms if isinstance(terms, list) else [terms]
    total = first
    with np.errstate(all="ignore"):  # Overflow is as silent as it is within a block.
        for term in others:
            total = np.add(total, term, out=None if total is first else total)
    return total


def _finish(options: dict[str, Any], sums: _Block, c: _Block | None, bias: _Block | None) -> _Block:
    """Apply the epilogue to a finished block of sums."""
    nothing_to_do = c is None and bias is None and options["activation"] is None
    if nothing_to_do and options["alpha"] == 1 and options["out_dtype"] == sums.dtype:
        return sums
    # The epilogue takes a Problem. Its a and b only give it a shape, and are never read.
    a, b = _stand_in((*sums.shape[:-1], 1), sums.dtype), _stand_in((1, sums.shape[-1]), sums.dtype)
    out = np.empty(sums.shape, options["out_dtype"])
    if out.size:
        plain.finish(problem_of(a, b, c, bias=bias, out=out, **options), sums)
    return out
