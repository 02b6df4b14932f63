"""`convert`: finds the weights that a model multiplies by, packs them, and says what it left."""

from __future__ import annotations

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from tiers.torch.arrays import name_of
from tiers.torch.layers import PackedLayer, order_of, packed_class
from tiers.torch.store import FORMATS, Compute, Packing
from tiers.torch.weights import PackedWeight, packed_parameter, save_plain

Model = TypeVar("Model", bound=nn.Module)
#: In 32 bits or more, attention gains from packing from this width, and an expert from this size.
LEAST_WIDTH, LEAST_EXPERT = 512, 2**20


class Place(NamedTuple):
    """Where a model holds a parameter. Tied parameters have several places, their *holders*."""

    full_name: str
    module: nn.Module
    name: str

    @property
    def weight(self) -> Any:
        return getattr(self.module, self.name)


def convert(
    model: Model,
    weights: str | None = None,
    *,
    compute: Compute = None,
    skip: str | Iterable[str] = (),
) -> Model:
    """Make a CPU model multiply by prepacked weights, in place, and log what was packed.

    It packs linear layers, GPT-2's `Conv1D`, the projections of `nn.MultiheadAttention`, and the
    experts of `transformers`' models. The packed weights replace the plain ones, also in a module
    that is tied to them. ``state_dict`` keeps its keys and gives plain tensors, and a weight that
    is written to is packed again. Gradients pass through frozen layers.

    Parameters
    ----------
    model : nn.Module
    weights : {None, "int8", "int4"}
        None keeps the dtype. The others round the weights to 8 or 4 bits, with a scale for each
        block of 32 inputs.
    compute : {None, "int8"}
        "int8" lets layers with rounded weights round their inputs too, as in `tiers.gemm`.
    skip : str or iterable of str
        The modules or weights to leave, each by its name or by whole parts of it, such as
        ``"lm_head"`` or ``"layers.*.mlp"``.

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
    if weights not in FORMATS:
        raise ValueError(f"weights must be {' or '.join(map(repr, FORMATS))}, not {weights!r}.")
    check_compute(compute)
    if compute and not weights:
        raise ValueError("compute='int8' needs rounded weights: pass weights='int8' or 'int4'.")
    places = find_places(model)
    left = dict.fromkeys(() if weights else _too_small(model), "too small to gain")
    left |= dict.fromkeys(_matching(places, [skip] if isinstance(skip, str) else skip), "skipped")
    packings = {}
    for identity, holders in places.items():  # A model that is refused stays as it was.
        if identity not in left and (packing := packing_for(holders)):
            _check(holders[0].weight, holders[0].full_name, weights)
            packings[identity] = packing._replace(format=weights, compute=compute)
    # One weight at a time, so that each plain one is freed before the next is packed.
    for identity, packing in packings.items():
        install(places[identity], packed_parameter(places[identity][0].weight, packing))
    logging.getLogger("tiers.torch").warning(_summary(places, left))
    return model


def check_compute(compute: object) -> None:
    if compute not in (None, "int8"):
        raise ValueError(f"compute must be None or 'int8', not {compute!r}.")


def find_places(model: nn.Module) -> dict[Hashable, list[Place]]:
    """Return the places that hold each of a model's parameters."""
    places = defaultdict(list)
    for prefix, module in model.named_modules(remove_duplicate=False):
        for name, held in module.named_parameters(prefix, recurse=False, remove_duplicate=False):
            places[_identity(held)].append(Place(name, module, name.rpartition(".")[2]))
    return places


def packing_for(holders: list[Place]) -> Packing | None:
    """Return how to pack a weight, if one of its holders is known to multiply by it."""
    for _, module, name in holders:
        weight = getattr(module, name)
        if type(weight) not in (nn.Parameter, PackedWeight) or weight.layout != torch.strided:
            return None
        if name == "weight" and weight.ndim == 2 and (order := order_of(module)):
            return Packing(transposed=order == "kn")
        if isinstance(module, nn.MultiheadAttention) and name.endswith("_proj_weight"):
            return Packing(parts=3 if name == "in_proj_weight" else 1)
        if _is_experts(module, name):
            return Packing(transposed=module.is_transposed)
    return None


def install(holders: list[Place], weight: PackedWeight) -> None:
    """Put a packed weight in each of its places."""
    for _, module, name in holders:
        setattr(module, name, weight)
        if save_plain not in module._state_dict_hooks.values():
            module.register_state_dict_post_hook(save_plain)
        if order_of(module) and not isinstance(module, PackedLayer):
            module.__class__ = packed_class(module.__class__)  # It keeps its hooks and its parents.


def _is_experts(module: nn.Module, name: str) -> bool:
    """transformers gives `is_transposed` to the modules that hold a stack of experts."""
    stack = name.endswith("_proj") and getattr(module, name).ndim == 3
    return stack and hasattr(module, "is_transposed")


def _identity(weight: Tensor) -> Hashable:
    """Two weights are tied if they are one parameter, or two parameters over the same memory."""
    if type(weight) is nn.Parameter and weight.layout == torch.strided and weight.data_ptr():
        return weight.data_ptr(), weight.shape, weight.stride(), weight.dtype
    return id(weight)


def _check(weight: Tensor, name: str, format: str | None) -> None:
    if not weight.is_cpu:
        raise ValueError(f"{name} is on {weight.device}, but convert is for models on the CPU.")
    name_of(weight.dtype)
    if format and not (weight.is_floating_point() and weight.isfinite().all()):
        raise ValueError(f"{name} cannot be rounded to {format}: it must hold finite real floats.")


def _too_small(model: nn.Module) -> Iterator[Hashable]:
    """Find the weights on which torch would spend longer calling us than multiplying."""
    for module in model.modules():
        # Such a layer runs as one operator, so its weights go with those of its attention.
        fused = isinstance(module, nn.TransformerEncoderLayer)
        attention = module.self_attn if fused else module
        narrow = isinstance(attention, nn.MultiheadAttention) and attention.embed_dim < LEAST_WIDTH
        if narrow and (attention.batch_first or not fused):
            yield from (_identity(x) for x in module.parameters() if x.dtype.itemsize >= 4)
        for name, x in module.named_parameters(recurse=False):
            if _is_experts(module, name) and x.itemsize >= 4 and x.shape[1:].numel() < LEAST_EXPERT:
                yield _identity(x)


def _matching(places: dict[Hashable, list[Place]], patterns: Iterable[str]) -> set[Hashable]:
    found = set()
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise TypeError(f"skip must hold names, not a {type(pattern).__name__}.")
        named = {
            identity
            for identity, holders in places.items()
            if any(fnmatchcase(f".{x.full_name}.", f"*.{pattern}.*") for x in holders)
        }
        if not named:
            raise ValueError(f"skip names {pattern!r}, but the model has no such module or weight.")
        found |= named
    return found


def _summary(places: dict[Hashable, list[Place]], reasons: dict[Hashable, str]) -> str:
    """Say what share of the parameters is packed, and name the largest matrices that are not."""
    total = packed = 0
    left: Counter[tuple[str, str]] = Counter()
    for identity, (place, *_) in places.items():
        weight = place.weight
        size = 0 if nn.parameter.is_lazy(weight) else weight.numel()
        total += size
        if type(weight) is PackedWeight:
            packed += size
        elif size and weight.ndim > 1:
            why = reasons.get(identity, type(place.module).__name__)
            left[re.sub(r"(?<=\.)\d+(?=\.)", "*", place.full_name), why] += size
    lines = [f"tiers.torch.convert packed {packed / max(total, 1):.1%} of {total:,} parameters."]
    lines += [f"  It left {x[0]} ({size / total:.1%}, {x[1]})." for x, size in left.most_common(5)]
    return "\n".join(lines + [f"  It left {len(left) - 5} smaller ones."] * (len(left) > 5))
