"""The layer that `convert` puts in the place of `torch.nn.Linear`."""

from __future__ import annotations

from typing import Any, Literal, NoReturn

import torch
from torch import Tensor, nn

import tiers
from tiers.torch.arrays import is_ordinary, to_array, to_tensor
from tiers.torch.weights import PackedWeight, packed_parameter

Compute = Literal["int8"] | None
#: The dtypes that `torch.autocast` changes.
AUTOCAST = {torch.float32, torch.float16, torch.bfloat16}
NO_JIT = "torch.jit cannot trace a converted layer, nor script one. Use torch.export."


class PackedLinear(nn.Linear):
    """``x @ weight.T + bias`` on a prepacked weight. `convert` turns an `nn.Linear` into one."""

    weight: Tensor
    format: str | None = None
    compute: Compute = None

    def forward(self, input: Tensor) -> Tensor:
        own = self._parameters  # This runs hundreds of times a token, and Module's look-up is slow.
        if "weight" in own and "bias" in own:  # Pruning and parametrizations take them out.
            return linear(input, own["weight"], own["bias"], self.compute)
        return linear(input, self.weight, self.bias, self.compute)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        was_packed = type(self._parameters.get("weight")) is PackedWeight
        super()._load_from_state_dict(*args, **kwargs)
        # With assign=True, torch puts the given tensor in the weight's place.
        if was_packed and self.weight.is_cpu and type(self.weight) is not PackedWeight:
            self.weight = packed_parameter(self.weight, self.format)

    def __prepare_scriptable__(self) -> NoReturn:
        raise RuntimeError(NO_JIT)

    def extra_repr(self) -> str:
        compute = f", compute={self.compute!r}" if self.compute else ""
        return f"{super().extra_repr()}, weights={self.format!r}{compute}"


@torch.fx.wrap  # A graph from torch.fx calls this function, and so keeps the packed product.
def linear(x: Tensor, weight: Tensor, bias: Tensor | None, compute: Compute) -> Tensor:
    """Multiply by the packed weight, or leave to torch a call that asks for more than numbers."""
    if type(weight) is not PackedWeight:  # It has been replaced, pruned or moved to another device.
        return nn.functional.linear(x, weight, bias)
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(linear)(x, weight, bias, compute)
    if torch.jit.is_tracing():
        raise RuntimeError(NO_JIT)
    if not is_ordinary(x, bias):
        return nn.functional.linear(x, weight, bias)
    if torch.is_autocast_enabled("cpu") and {x.dtype, weight.dtype} <= AUTOCAST:
        x = x.to(torch.get_autocast_dtype("cpu"))
    elif x.dtype is not weight.dtype:
        raise TypeError(f"the input is {x.dtype}, but the layer's weight is {weight.dtype}.")
    return (_Product.apply if torch.is_grad_enabled() else _multiply)(x, weight, bias, compute)


def _multiply(x: Tensor, weight: PackedWeight, bias: Tensor | None, compute: Compute) -> Tensor:
    store, dtype = weight.store, x.dtype
    if store.format and dtype is torch.float64:  # Quantized weights multiply at most float32.
        x = x.float()
    a = to_array(x)
    result = tiers.gemm(
        a,
        store.packed,
        bias=None if bias is None else to_array(bias),
        out_dtype=a.dtype,
        compute=compute,
        threads=torch.get_num_threads(),
    )
    return to_tensor(result) if x.dtype is dtype else to_tensor(result).to(dtype)


class _Product(torch.autograd.Function):
    """Gradients pass through a frozen weight, so that the layers around it can be trained."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: PackedWeight, *others: Any) -> Tensor:
        ctx.save_for_backward(weight)
        return _multiply(x, weight, *others)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        wanted, (weight,) = ctx.needs_input_grad, ctx.saved_tensors
        if wanted[1]:  # Packing would round a small update away.
            raise RuntimeError(
                "a weight that tiers.torch.convert has packed is for inference, and has no "
                "gradients. Freeze it with requires_grad_(False), or train before converting."
            )
        dx = dy @ weight.store.read().conj().to(dy.dtype) if wanted[0] else None
        return dx, None, dy if wanted[2] else None, None  # torch sums dy to the bias's shape.
