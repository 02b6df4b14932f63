"""torch's operators that can read a weight in its packed form.

Each function takes the operator's arguments. It returns None if they do not suit, and torch then
runs the operator on the plain weight, or refuses it in its own words.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import tiers
from tiers.torch.arrays import is_ordinary, to_array, to_tensor
from tiers.torch.store import Compute


def multiply(
    x: NDArray[Any], piece: tiers.Prepacked, bias: Any, compute: Compute, activation: Any = None
) -> NDArray[Any]:
    """Return ``activation(x @ piece + bias)``, in the dtype of `x`."""
    dtype = x.dtype
    if dtype.char == "d" and piece.dtype != dtype:  # Quantized weights multiply at most float32.
        return multiply(x.astype(np.float32), piece, bias, compute, activation).astype(dtype)
    threads = torch.get_num_threads()
    return tiers.gemm(
        x,
        piece,
        bias=bias,
        activation=activation,
        out_dtype=dtype,
        compute=compute,
        threads=threads,
    )


def _pieces(x: Tensor, b: Any, bias: Tensor | None = None) -> list[tiers.Prepacked]:
    """Return the pieces that lie side by side in the (k, n) view `b`, and those that follow them.

    The list is empty if `x` does not suit, or `b` is no packed weight, or cuts through a piece.
    """
    if not (hasattr(b, "store") and b.numel() and is_ordinary(x, bias) and x.dtype is b.dtype):
        return []
    pieces = b.store.pieces
    (k, n), (depth, width) = pieces[0].shape, b.shape[-2:]
    first, skipped = divmod(b.storage_offset(), k * n)
    along_k = b.stride()[-2:] == ((n, 1) if b.store.packing.transposed else (1, k))
    whole = along_k and x.shape[-1] == depth == k and not skipped and not width % n
    return pieces[first:] if whole else []


def _side_by_side(
    x: NDArray[Any], b: Any, pieces: list[tiers.Prepacked], bias: Any = None, activation: Any = None
) -> NDArray[Any]:
    """Multiply by as many of the pieces as make up the width of `b`."""
    n, results = pieces[0].shape[1], []
    for start in range(0, b.shape[-1], n):
        part = None if bias is None else to_array(bias)[start : start + n]
        results.append(multiply(x, pieces[start // n], part, b.store.packing.compute, activation))
    return np.concatenate(results, -1) if len(results) > 1 else results[0]


def _mm(x: Tensor, b: Any, bias: Any = None, activation: Any = None) -> Tensor | None:
    if not (pieces := _pieces(x, b, bias)):
        return None
    return to_tensor(_side_by_side(to_array(x), b, pieces, bias, activation))


def _addmm(bias: Tensor, x: Tensor, b: Any, activation: Any = None, **scales: Any) -> Tensor | None:
    suits = x.ndim == b.ndim == 2 and bias.shape == b.shape[1:] and bias.dtype is x.dtype
    return _mm(x, b, bias, activation) if suits and {1, *scales.values()} == {1} else None


def _addmm_activation(*operands: Any, use_gelu: bool = False, **scales: Any) -> Tensor | None:
    return _addmm(*operands, activation="gelu" if use_gelu else "relu", **scales)  # type: ignore[misc]


def _bmm(x: Tensor, b: Any) -> Tensor | None:
    """`torch.matmul` repeats the matrix for a stack `x` that it cannot view as one matrix."""
    repeated = x.ndim == b.ndim == 3 and len(x) == len(b) and (len(b) == 1 or not b.stride(0))
    return _mm(x, b) if repeated else None


def _grouped_mm(x: Tensor, b: Any, ends: Any = None, *others: Any) -> Tensor | None:
    """Multiply each run of rows by its own expert. `ends` says where the runs end."""
    suits = (x.ndim, b.ndim) == (2, 3) and ends is not None and ends.shape == b.shape[:1]
    if not (suits and not others and (pieces := _pieces(x, b))):
        return None
    step, rest = divmod(b.stride(0), math.prod(pieces[0].shape))
    if rest:
        return None
    rows = to_array(x)
    result = np.zeros((len(rows), b.shape[-1]), rows.dtype)
    for expert, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
        if start < end:
            result[start:end] = _side_by_side(rows[start:end], b, pieces[expert * step :])
    return to_tensor(result)


def _embedding(weight: Any, indices: Tensor, *_: Any) -> Tensor | None:
    if not (getattr(weight, "order", None) == "nk" and is_ordinary(indices)):
        return None
    rows, (count, depth) = indices.flatten(), weight.shape
    if rows.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"an embedding's indices must be integers, not {indices.dtype}.")
    if len(rows) and not 0 <= rows.min() <= rows.max() < count:
        raise IndexError(f"an index is out of range for an embedding of {count} rows.")
    return weight.store.read_rows(rows).view(*indices.shape, depth)


def _fused(name: str) -> Callable[..., Any]:
    """Run torch's own kernel, which passes the weights on to the operators above."""

    def run(x: Tensor, *others: Any) -> Any:
        key = torch.DispatchKey.NestedTensorCPU if x.is_nested else torch.DispatchKey.CPU
        return getattr(torch.ops.aten, name).default._op_dk(key, x, *others)

    return run


PRODUCTS: dict[str, Callable[..., Any]] = {
    "aten::mm": lambda x, b: _mm(x, b) if x.ndim == b.ndim == 2 else None,
    "aten::addmm": _addmm,
    "aten::_addmm_activation": _addmm_activation,
    "aten::bmm": _bmm,
    "aten::_grouped_mm": _grouped_mm,
    "transformers::grouped_mm_fallback": _grouped_mm,
    "aten::embedding": _embedding,
    "aten::_native_multi_head_attention": _fused("_native_multi_head_attention"),
    "aten::_transformer_encoder_layer_fwd": _fused("_transformer_encoder_layer_fwd"),
}
