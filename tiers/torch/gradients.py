"""The gradients of ``y = activation(z)``, where ``z = alpha * A @ B + beta * c + bias``.

A and B are a and b after their flags. With dz for the gradient of z, and H for the conjugate
transpose, which torch's convention for complex gradients calls for::

    dA = conj(alpha) * dz @ B.H        dc = conj(beta) * dz
    dB = conj(alpha) * A.H @ dz        dbias = dz

Each is then summed over the axes along which its tensor was broadcast. The products are calls of
the operator itself, so the gradients have gradients too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
#: Beyond this |z|, the slope of each activation of `FROM_SUMS` is exactly 0 or 1, even in float64.
SATURATED = 1000


def _silu_gradient(dy: Tensor, z: Tensor) -> Tensor:
    gate = z.sigmoid()  # aten.silu_backward has no gradient of its own.
    return dy * gate * (1 + z * (1 - gate))


#: dz from dy and y.
FROM_RESULT: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relu": lambda dy, y: aten.threshold_backward(dy, y, 0),
    "relu6": lambda dy, y: aten.hardtanh_backward(dy, y, 0, 6),
    "sigmoid": aten.sigmoid_backward,
    "tanh": aten.tanh_backward,
}
#: dz from dy and z. The forward pass never stores z, so it is computed again.
FROM_SUMS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "gelu": aten.gelu_backward,
    "gelu_tanh": lambda dy, z: aten.gelu_backward(dy, z, approximate="tanh"),
    "silu": _silu_gradient,
}


def save(
    ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: dict[str, Any], output: Tensor
) -> None:
    """Keep what `backward` will read, and no more: a kept tensor may not be changed in place."""
    a, b, c, bias = inputs
    ctx.options, activation = keyword_only_inputs, keyword_only_inputs["activation"]
    ctx.shapes = [None if x is None else x.shape for x in inputs]
    ctx.dtypes = [None if x is None else x.dtype for x in inputs]
    if activation not in FROM_SUMS:
        c = bias = None
    ctx.save_for_backward(a, b, c, bias, output if activation in FROM_RESULT else None)


def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    """Return the gradients of a, b, c and bias."""
    (a, b, c, bias, y), options = ctx.saved_tensors, ctx.options
    dz, activation = dy, options["activation"]
    if activation in FROM_RESULT:
        dz = FROM_RESULT[activation](dy, y)
    elif activation is not None:
        z = torch.ops.tiers.gemm(a, b, c, bias, **options | {"activation": None})
        z = _widen(z).clamp(-SATURATED, SATURATED)  # An infinite z or z**3 would give 0 * inf.
        dz = FROM_SUMS[activation](_widen(dy), z).to(dy.dtype)

    # A vector becomes a matrix of one row as a, and of one column as b. The result follows.
    trans_a, trans_b = options["trans_a"], options["trans_b"]
    left, right = _apply(a, trans_a), _apply(b, trans_b)
    left, right = left[None] if a.ndim == 1 else left, right[:, None] if b.ndim == 1 else right
    matrix = dz[..., None] if b.ndim == 1 else dz
    matrix = matrix[..., None, :] if a.ndim == 1 else matrix

    da = db = dc = dbias = None
    wanted = ctx.needs_input_grad
    if wanted[0]:
        da = _product(matrix, right.mH, left, options)
        da = _apply(da[0] if a.ndim == 1 else da, trans_a)
    if wanted[1]:
        db = _product(left.mH, matrix, right, options)
        db = _apply(db[:, 0] if b.ndim == 1 else db, trans_b)
    if wanted[2]:
        dc = _widen(dz).sum_to_size(ctx.shapes[2]) * options["beta"].conjugate()
    if wanted[3]:
        dbias = _widen(matrix).sum_to_size(ctx.shapes[3])
    return tuple(
        None if gradient is None else (gradient if dtype.is_complex else gradient.real).to(dtype)
        for gradient, dtype in zip((da, db, dc, dbias), ctx.dtypes, strict=True)
    )


def _widen(x: Tensor) -> Tensor:
    """Give 16-bit floats the range and precision of the forward pass's sums."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _apply(x: Tensor, trans: str) -> Tensor:
    """Apply a flag. Doing so twice gives `x` back."""
    x = x.conj() if trans == "C" else x
    return x.mT if trans != "N" and x.ndim > 1 else x


def _product(left: Tensor, right: Tensor, operand: Tensor, options: dict[str, Any]) -> Tensor:
    """Return ``conj(alpha) * left @ right``, summed to the shape of `operand`: its gradient."""
    rank, (m, k), n = max(left.ndim, right.ndim), left.shape[-2:], right.shape[-1]
    left, right, padded = (x[(None,) * (rank - x.ndim)] for x in (left, right, operand))
    summed = [i for i in range(-rank, -2) if padded.shape[i] == 1 and left.shape[i] != 1]
    dtype = torch.promote_types(torch.promote_types(left.dtype, right.dtype), operand.dtype)
    # Making the summed axes a part of k saves a gradient of m * n for each item. It may copy both
    # factors, so it does not pay where they are far larger than that. But torch's sums, which take
    # its place, are not reproducible.
    folds = summed and (k * (m + n) <= 8 * m * n or options["reproducible"])
    if folds:
        left, right = _fold(left, summed), _fold(right.mT, summed).mT
    elif summed:
        dtype = torch.promote_types(dtype, torch.float32)
    changes = {"alpha": options["alpha"].conjugate(), "out_dtype": dtype, "activation": None}
    if not left.dtype == right.dtype == dtype:  # The named tier or mode may not take these dtypes.
        changes |= {"tier": "auto", "compute": None}
    changes |= {"beta": 1, "trans_a": "N", "trans_b": "N"}
    product = torch.ops.tiers.gemm(left, right, None, None, **options | changes)
    return product.reshape(operand.shape) if folds else product.sum_to_size(operand.shape)


def _fold(x: Tensor, axes: list[int]) -> Tensor:
    """Merge `axes` into the last axis."""
    first = -1 - len(axes)
    return x.movedim(axes, list(range(first, -1))).flatten(first)
