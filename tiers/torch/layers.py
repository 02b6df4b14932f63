"""The linear layers of a converted model, which go straight to the packed product.

Any module's own code can multiply by a packed weight, but torch then takes some tens of
microseconds to hand us the operators.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch._C import _any_requires_grad, _len_torch_dispatch_stack
from torch.nn.functional import linear
from torch.nn.utils.parametrize import is_parametrized

from tiers.torch.arrays import is_ordinary, to_array, to_tensor
from tiers.torch.products import multiply
from tiers.torch.store import Store, refuse_gradient
from tiers.torch.weights import PackedWeight, packed_parameter

#: The `forward` methods that are only ``x @ weight + bias``, and the order of their weight's axes.
ORDERS = {"Linear.forward": "nk", "FalconLinear.forward": "nk", "Conv1D.forward": "kn"}
#: The dtypes that `torch.autocast` changes.
AUTOCAST = {torch.float32, torch.float16, torch.bfloat16}
NO_JIT = "torch.jit cannot trace a converted layer, nor script one. Use torch.export."


class PackedLayer(nn.Module):
    """What `packed_class` adds to the class of a layer."""

    weight: Tensor
    order = "nk"

    def forward(self, input: Tensor) -> Tensor:
        if torch.compiler.is_dynamo_compiling():
            return super().forward(input)
        if torch.jit.is_tracing():
            raise RuntimeError(NO_JIT)
        own = self._parameters  # This runs hundreds of times a token, and Module's look-up is slow.
        weight, bias = own.get("weight"), own.get("bias")
        # Either may have been replaced, pruned or moved to another device.
        if type(weight) is not PackedWeight or weight.order != self.order or "bias" not in own:
            return super().forward(input)
        store, autocast = weight.store, torch.is_autocast_enabled("cpu")
        small = type(input) is Tensor and input.numel() <= store.small_input
        if small and not (autocast or _len_torch_dispatch_stack()):
            plain = store.keep(weight.requires_grad)
            return linear(input, plain if self.order == "nk" else plain.T, bias)
        if not is_ordinary(input, bias):
            return super().forward(input)
        if autocast and {input.dtype, store.dtype} <= AUTOCAST:
            input = input.to(torch.get_autocast_dtype("cpu"))
        elif input.dtype is not store.dtype:
            raise TypeError(f"the input is {input.dtype}, but the layer's weight is {store.dtype}.")
        if torch.is_grad_enabled() and _any_requires_grad(input, weight, bias):
            return _Product.apply(input, weight, bias)
        return _linear(input, store, bias)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        before = self._parameters.get("weight")
        super()._load_from_state_dict(*args, **kwargs)
        after = self._parameters.get("weight")  # With assign=True, it is the tensor that was given.
        if type(before) is PackedWeight and type(after) is nn.Parameter and after.is_cpu:
            self.weight = packed_parameter(after, before.store.packing, adopts=True)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        state = self.__getstate__()  # pickle could not find our class by its name.
        return _new_layer, (type(self).__bases__[-1],), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        compute, _ = state.pop("compute", None), state.pop("format", None)  # Format 1 has these.
        super().__setstate__(state)
        if compute and type(self.weight) is PackedWeight:
            self.weight.store.packing = self.weight.store.packing._replace(compute=compute)

    def __prepare_scriptable__(self) -> NoReturn:
        raise RuntimeError(NO_JIT)

    def extra_repr(self) -> str:
        if type(self.weight) is not PackedWeight:
            return super().extra_repr()
        format, compute, *_ = self.weight.store.packing
        rounding = f", compute={compute!r}" if compute else ""
        return f"{super().extra_repr()}, weights={format!r}{rounding}"


def order_of(module: nn.Module) -> str | None:
    """Return the order of the weight's axes, if the module is nothing but a linear layer."""
    if isinstance(module, PackedLayer):
        return module.order
    forward = type(module).forward
    known = getattr(forward, "__module__", "").startswith(("torch.nn.modules.", "transformers."))
    return ORDERS.get(forward.__qualname__) if known and not is_parametrized(module) else None


@cache
def packed_class(kind: Any) -> Any:
    """Return the subclass that a layer of this class is given."""
    order = ORDERS[kind.forward.__qualname__]
    return type(f"Packed{kind.__name__}", (PackedLayer, kind), {"order": order})


# Pickled models name these two, so they may not move.
PackedLinear = packed_class(nn.Linear)


def _new_layer(kind: type) -> nn.Module:
    return object.__new__(packed_class(kind))


def _linear(x: Tensor, store: Store, bias: Tensor | None) -> Tensor:
    addend = None if bias is None else to_array(bias)
    return to_tensor(multiply(to_array(x), store.pieces[0], addend, store.packing.compute))


class _Product(torch.autograd.Function):
    """Gradients pass through a frozen weight, so that the layers around it can be trained."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: PackedWeight, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return _linear(x, weight.store, bias)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        wanted, (weight,) = ctx.needs_input_grad, ctx.saved_tensors
        if wanted[1]:
            refuse_gradient(dy)
        dx = None
        if wanted[0]:
            matrix = weight.lend().to(dy.dtype, copy=True).conj()
            dx = dy @ (matrix if weight.order == "nk" else matrix.T)
        return dx, None, dy if wanted[2] else None  # torch sums dy to the bias's shape.
