"""`convert`: finds a model's linear layers and the modules tied to them, and packs the weights."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import TypeVar

import torch
from torch import Tensor, nn

from tiers.torch.arrays import name_of
from tiers.torch.layers import Compute, PackedLinear
from tiers.torch.store import FORMATS
from tiers.torch.weights import PackedWeight, packed_parameter, save_plain

Model = TypeVar("Model", bound=nn.Module)


def convert(model: Model, weights: str | None = None, *, compute: Compute = None) -> Model:
    """Make each `nn.Linear` of a CPU model an inference layer on prepacked weights, in place.

    The packed weights replace the plain ones, also in a module that is tied to them.
    ``state_dict`` keeps its keys and gives plain tensors, and a weight that is written to is packed
    again. The layers follow ``torch.set_num_threads``. Gradients pass through them, but a backward
    pass that asks for a packed weight's own raises a RuntimeError.

    Parameters
    ----------
    model : nn.Module
        Subclasses of `nn.Linear` in it are left alone, since they may do more than multiply.
        So is an `nn.TransformerEncoderLayer` that torch can run as one fused operator.
    weights : {None, "int8", "int4"}
        None keeps the dtype. The others round the weights to 8 or 4 bits, with a scale for each
        block of 32 inputs.
    compute : {None, "int8"}
        "int8" lets layers with rounded weights round their inputs too, as in `tiers.gemm`.

    Returns
    -------
    nn.Module
        `model` itself.

    Examples
    --------
    >>> import torch, tiers.torch
    >>> tiers.torch.convert(torch.nn.Sequential(torch.nn.Linear(8, 3)), "int8")[0]
    PackedLinear(in_features=8, out_features=3, bias=True, weights='int8')
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
    if weights not in list(FORMATS):
        raise ValueError(f"weights must be {' or '.join(map(repr, FORMATS))}, not {weights!r}.")
    if compute not in (None, "int8"):
        raise ValueError(f"compute must be None or 'int8', not {compute!r}.")
    if compute and not weights:
        raise ValueError("compute='int8' needs rounded weights: pass weights='int8' or 'int4'.")
    fused = {part for module in model.modules() if _is_fused(module) for part in module.children()}
    layers = {name: x for name, x in model.named_modules() if _is_linear(x) and x not in fused}
    for name, layer in layers.items():  # A model that is refused stays as it was.
        _check(layer.weight, f"{name}.weight".lstrip("."), weights)

    places = defaultdict(list)  # Every module and attribute that holds each weight.
    for module in model.modules():
        for name, held in module.named_parameters(recurse=False, remove_duplicate=False):
            places[_identity(held)].append((module, name))
    # One weight at a time, so that each plain one is freed before the next is packed.
    for identity in {_identity(layer.weight) for layer in layers.values()}:
        _replace(places[identity], weights)
    for layer in layers.values():
        layer.__class__ = PackedLinear  # It keeps its hooks, and its place in every parent.
        layer.format, layer.compute = weights, compute
    return model


def _is_linear(module: nn.Module) -> bool:
    # Pruning and weight_norm compute `weight` anew in each call, from other parameters.
    return type(module) in (nn.Linear, PackedLinear) and isinstance(module.weight, nn.Parameter)


def _is_fused(module: nn.Module) -> bool:
    """torch's fused operator reads the weights itself, and treats masks unlike the parts do."""
    if not isinstance(module, nn.TransformerEncoderLayer):
        return False
    return bool(getattr(module.self_attn, "batch_first", False) and module.activation_relu_or_gelu)


def _identity(weight: Tensor) -> Hashable:
    """Two weights are tied if they are one parameter, or two parameters over the same memory."""
    if type(weight) is nn.Parameter and weight.layout == torch.strided and weight.data_ptr():
        return weight.data_ptr(), weight.shape, weight.stride(), weight.dtype
    return id(weight)


def _check(weight: Tensor, name: str, format: str | None) -> None:
    if not weight.is_cpu:
        raise ValueError(f"{name} is on {weight.device}, but convert is for models on the CPU.")
    if type(weight) not in (nn.Parameter, PackedWeight) or weight.layout != torch.strided:
        raise TypeError(f"{name} is not a plain dense tensor, so it cannot be packed.")
    name_of(weight.dtype)
    if format and not (weight.is_floating_point() and weight.isfinite().all()):
        raise ValueError(f"{name} cannot be rounded to {format}: it must hold finite real floats.")


def _replace(holders: list[tuple[nn.Module, str]], format: str | None) -> None:
    packed = packed_parameter(getattr(*holders[0]), format)
    for module, name in holders:
        setattr(module, name, packed)
        if save_plain not in module._state_dict_hooks.values():
            module.register_state_dict_post_hook(save_plain)
