"""How `torch.compile` keeps an operator on packed weights in its graph.

It traces with stand-ins for tensors, and cannot see into a store. So the graph gets one call of
`tiers::replay`, with the store's handle in the weight's place. When the graph runs, that rebuilds
the weight and calls the operator on it.
"""

from __future__ import annotations

import sys
from ast import literal_eval
from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from traceback import walk_stack
from typing import Any

import torch
from torch import Tensor

from tiers.torch.arrays import Geometry, geometry_of, name_of

_read_recipe = cache(literal_eval)


def called_by(*names: str, depth: int | None = None) -> bool:
    """Tell whether such a function led to our caller, at most `depth` calls above it."""
    frames = islice(walk_stack(sys._getframe(2)), depth)
    return any(frame.f_code.co_name in names for frame, _ in frames)


class OnlyForCompile:
    """Hides ``__tensor_flatten__``, by which torch knows a tensor that wraps others, in two places.

    `Module.to` swaps such a parameter, which fails while any graph holds it. And an exported
    program needs the values, since a handle means nothing to another process.
    """

    def __init__(self, method: Any) -> None:
        self.method = method

    def __get__(self, *owner: Any) -> Any:
        hidden = called_by("_apply", "unwrap_tensor_subclass_parameters", depth=3)
        if hidden or torch.compiler.is_exporting():
            raise AttributeError(self.method.__name__)
        return self.method.__get__(*owner)


def record(operator: Any, args: Any, kwargs: Any) -> Any:
    """Add a call to the graph. The arguments that are not tensors go in a text, its *recipe*."""
    literals = [None if isinstance(x, Tensor) else x for x in args]
    weights = {i: x for i, x in enumerate(args) if hasattr(x, "handle")}
    views = {i: (geometry_of(x), name_of(x.dtype)) for i, x in weights.items()}
    tensors = [getattr(x, "handle", x) if isinstance(x, Tensor) else None for x in args]
    results = torch.ops.tiers.replay(tensors, repr((operator.name(), literals, kwargs, views)))
    return results[0] if len(results) == 1 else tuple(results)


def define_replay(rebuild: Callable[[Tensor, Geometry], Tensor]) -> None:
    """Register the operator. `rebuild` makes a weight from its handle."""

    def replay(tensors: list[Tensor | None], recipe: str, real: bool = True) -> list[Tensor]:
        name, literals, kwargs, views = _read_recipe(recipe)
        args: Any = [x if x is not None else y for x, y in zip(tensors, literals, strict=True)]
        for i, (geometry, dtype) in views.items():
            if real:
                args[i] = rebuild(args[i], geometry)
            else:
                args[i] = args[i].new_empty_strided(*geometry[:2], dtype=getattr(torch, dtype))
        space, name = name.split("::")
        result = getattr(getattr(torch.ops, space), name).default(*args, **kwargs)
        results = result if isinstance(result, tuple) else [result]
        return [args[0].new_empty(0) if x is None else x for x in results]

    torch.library.define("tiers::replay", "(Tensor?[] tensors, str recipe) -> Tensor[]")
    torch.library.impl("tiers::replay", "CPU", replay)
    torch.library.register_fake("tiers::replay", partial(replay, real=False))
