"""torch's operators that can read a weight in its packed form.

Each function takes the operator's arguments. It returns None if they do not suit, and torch then
runs the operator on the plain weight, or refuses it in its own words.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

import tiers
from tiers.torch.arrays import is_ordinary, to_array, to_tensor
from tiers.torch.store import Packing


def multiply(
    x: Tensor, piece: tiers.Prepacked, bias: Tensor | None, packing: Packing, activation: Any = None
) -> Tensor:
    """Return ``activation(x @ piece + bias)``, in the dtype of `x`."""
    if packing.format and x.dtype is torch.float64:  # Quantized weights multiply at most float32.
        return multiply(x.float(), piece, bias, packing, activation).double()
    a = to_array(x)
    result = tiers.gemm(
        a,
        piece,
        bias=None if bias is None else to_array(bias),
        activation=activation,
        out_dtype=a.dtype,
        compute=packing.compute,
        threads=torch.get_num_threads(),
    )
    return to_tensor(result)


def pieces_in(b: Any, item: int = 0) -> list[tiers.Prepacked]:
    """Return the pieces that lie side by side in the (k, n) view `b`, or in one item of a stack.

    The list is empty if `b` is not a view of a packed weight, or cuts through a piece.
    """
    if not hasattr(b, "store") or b.ndim < 2 or not b.numel():
        return []
    pieces, strides = b.store.pieces, b.stride()
    k, n = pieces[0].shape
    first, skipped = divmod(b.storage_offset() + item * strides[0], k * n)
    count, rest = divmod(b.shape[-1], n)
    along_k = strides[-2:] == ((n, 1) if b.store.packing.transposed else (1, k))
    return (
        pieces[first : first + count] if along_k and b.shape[-2] == k and not skipped | rest else []
    )


def _mm(
    x: Tensor, b: Any, bias: Any = None, activation: Any = None, item: int = 0
) -> Tensor | None:
    pieces = pieces_in(b, item)
    if not (pieces and is_ordinary(x, bias) and x.dtype is b.dtype and x.shape[-1] == b.shape[-2]):
        return None
    if len(pieces) == 1:
        return multiply(x, pieces[0], bias, b.store.packing, activation)
    parts = zip(
        pieces, [None] * len(pieces) if bias is None else bias.chunk(len(pieces)), strict=True
    )
    return torch.cat([multiply(x, *part, b.store.packing, activation) for part in parts], -1)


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
    if (x.ndim, b.ndim) != (2, 3) or ends is None or len(ends) != len(b) or others:
        return None
    result = x.new_zeros(len(x), b.shape[-1])
    for item, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
        if start < end:
            if (rows := _mm(x[start:end], b, item=item)) is None:
                return None
            result[start:end] = rows
    return result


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
