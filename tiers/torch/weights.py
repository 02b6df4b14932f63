"""A weight that is stored prepacked, and is a tensor to the code around it.

Models multiply by their weights in many ways, and also read them for the dtype, to count or save
them, or to tie an embedding to them. So a converted weight stays a parameter, and torch hands it
each operator. Those of `products` use the packed form, and the others borrow the plain one.
"""

from __future__ import annotations

import math
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_, tree_map_only

import tiers
from tiers.core.operands.pickles import check_pickle_version
from tiers.torch import tracing
from tiers.torch.arrays import Geometry, geometry_of, is_ordinary, to_array, to_tensor
from tiers.torch.products import PRODUCTS
from tiers.torch.store import STORES, Packing, Store, refuse_gradient, unobserved
from tiers.torch.tracing import called_by

PICKLE_VERSION = 2
aten = torch.ops.aten
#: The views that a model may take of a weight on its way to a product.
VIEWS = {
    *("aten::t", "aten::transpose.int", "aten::permute", "aten::expand", "aten::view"),
    *("aten::select.int", "aten::split.Tensor", "aten::split_with_sizes"),
}


class PackedWeight(Tensor):
    """A view of a `Store`, with no memory of its own."""

    handle: Tensor
    store: Store  # It is None in the stand-in with which torch.compile traces.
    order: str | None  # "nk" or "kn" if it is the whole of a store of one piece

    def __new__(cls, handle: Tensor, geometry: Geometry, dtype: Any = None) -> PackedWeight:
        store: Any = STORES[handle.item()] if type(handle) is Tensor else None
        with torch._C._InferenceMode(False):  # A parameter must be usable outside that mode.
            weight = Tensor._make_wrapper_subclass(cls, *geometry, dtype=dtype or store.dtype)
        torch._C._set_throw_on_mutable_data_ptr(weight)  # Using its null address would crash.
        weight.handle, weight.store, weight.order = handle, store, None
        if store and geometry == store.geometry and store.is_one_piece:
            weight.order = "kn" if store.packing.transposed else "nk"
        return weight

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run any of torch's operators that has such a weight among its arguments."""
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(cls.__torch_dispatch__)(func, types, args, kwargs)
        name, kwargs = func.name(), kwargs or {}
        if name == "aten::detach":
            return cls(args[0].handle, geometry_of(args[0]), args[0].dtype)
        packed = partial(_view, func) if name in VIEWS else PRODUCTS.get(name)
        if packed and not _are_traced(args) and (result := packed(*args, **kwargs)) is not None:
            return result
        if torch.Tag.inplace_view in func.tags:
            raise RuntimeError(f"{func} cannot change a packed weight. Assign to its .data.")
        # In inference mode, torch leaves it to us to reduce `linear` and the like to `mm`.
        nested = getattr(args[0], "is_nested", False)
        if not nested and (result := func.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        return (_trace if _are_traced(tree_leaves(args)) else _borrow)(func, args, kwargs)

    def lend(self) -> Tensor:
        """Return this view of the store's plain tensor."""
        loan = self.store.lend()
        if geometry_of(self) != self.store.geometry:
            with unobserved():
                (shape, strides, offset), loan = geometry_of(self), loan.contiguous()
                loan = loan.as_strided(shape, strides, loan.storage_offset() + offset).detach()
            self.store.track(loan)
        return loan

    @tracing.OnlyForCompile
    def __tensor_flatten__(self) -> Any:
        return ["handle"], (self.storage_offset(), self.dtype)

    @staticmethod
    def __tensor_unflatten__(inner: Any, facts: Any, shape: Any, strides: Any) -> PackedWeight:
        return PackedWeight(inner["handle"], (tuple(shape), tuple(strides), facts[0]), facts[1])

    def _stable_hash_for_caching(self) -> str:
        return f"{geometry_of(self)} {self.dtype} {self.requires_grad}"

    @property
    def data(self) -> Tensor:
        """A plain view, since ``other.data = weight.data`` takes its memory without telling us."""
        if called_by("_is_tensor_subclass", depth=1):  # It is how `torch.export.save` knows us.
            return self.detach()
        return aten.alias(self.detach())

    @data.setter
    def data(self, values: Tensor) -> None:
        """`Module.to` and many loaders replace a parameter's values in this way."""
        store = getattr(values, "store", self.store)
        is_whole = type(values) is PackedWeight and geometry_of(values) == store.geometry
        if (is_whole or store.is_plain(values)) and values.dtype is store.dtype:
            values = PackedWeight(store.handle, store.geometry)  # It is shared, not rounded again.
        elif values.ndim == self.ndim:
            values = packed_parameter(values, self.store.packing, adopts=True)
        else:
            raise ValueError(f"a packed weight has {self.ndim} axes, not {values.ndim}.")
        Tensor.data.__set__(self, values)
        self.handle, self.store, self.order = values.handle, values.store, values.order

    def set_(self, source: Tensor) -> Tensor:
        """Parametrizations replace the values in this way."""
        self.data = source
        return self

    def data_ptr(self) -> int:
        """Return the null address. Libraries ask for it only to compare it."""
        return 0

    def share_memory_(self) -> Tensor:
        """Do nothing: torch has no memory here to move. A forked process shares it as it is."""
        return self

    def numpy(self, *, force: bool = False) -> NDArray[Any]:
        """Return a read-only copy. A writable array would slow each call while it is held."""
        array = self.lend().clone().numpy()
        array.flags.writeable = False
        return array

    def __dlpack__(self, **options: Any) -> Any:
        loan = self.store.lend()
        loan.view(torch.uint8).numpy()  # It tells the store that writes may go unseen.
        return self.lend().__dlpack__(**options)

    def tolist(self) -> list[Any]:
        return self.lend().tolist()

    def __repr__(self, **_: Any) -> str:
        format = self.store and self.store.packing.format
        return f"PackedWeight({tuple(self.shape)}, {self.dtype}, weights={format!r})"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        store = self.store
        values = [_to_saved(piece) for piece in store.pieces]
        facts = store.shape, tuple(store.packing), geometry_of(self)
        return _load, (PICKLE_VERSION, values, store.dtype, facts, self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        store = self.store  # A Prepacked never changes, so both share the pieces.
        copy = Store(store.pieces, store.shape, store.dtype, store.packing)
        return parameter_of(copy, self.requires_grad, geometry_of(self))


tracing.define_replay(PackedWeight)


def _are_traced(args: Any) -> bool:
    return any(type(x) is PackedWeight and x.store is None for x in args)


def _view(func: Any, weight: PackedWeight, *args: Any, **kwargs: Any) -> Any:
    """Return a view, or several, that are packed too. None means that they cut through a piece."""
    if weight.store and weight.store.has_own_strides:
        return None
    args = tuple(tuple(x) if isinstance(x, list) else x for x in args)
    piece = weight.store and math.prod(weight.store.pieces[0].shape)
    found = _geometries(func, geometry_of(weight), piece, *args, **kwargs)
    if isinstance(found, list):
        return [PackedWeight(weight.handle, x, weight.dtype) for x in found]
    return found and PackedWeight(weight.handle, found, weight.dtype)


@lru_cache(4096)
def _geometries(func: Any, geometry: Geometry, piece: int | None, *args: Any, **kwargs: Any) -> Any:
    """`piece` is the size of one, or None in tracing, where every view stays packed."""
    with unobserved():  # A tensor on the "meta" device has a geometry and no values.
        views = func(torch.empty(0, device="meta").as_strided(*geometry), *args, **kwargs)
    whole = all(piece and x.ndim > 1 and x.numel() % piece == 0 for x in tree_leaves(views))
    return tree_map_only(Tensor, geometry_of, views) if whole or piece is None else None


def _borrow(func: Any, args: Any, kwargs: Any) -> Any:
    """Run an operator on the plain values, and take in what it writes."""
    plain = tree_map_only(PackedWeight, PackedWeight.lend, (args, kwargs))
    result = func(*plain[0], **plain[1])
    for store in {x.store for x in tree_leaves((args, kwargs)) if type(x) is PackedWeight}:
        store.settle()
        tree_map_(store.track, result)
        # A model that reads a weight in its forward pass will do so in each one.
        if is_ordinary(store.handle) and called_by("_call_impl"):  # nn.Module's
            store.keep()
    return result


def _trace(func: Any, args: Any, kwargs: Any) -> Any:
    """Add an operator to torch.compile's graph."""
    written = tree_leaves(kwargs.get("out", args[0])) if func._schema.is_mutable else ()
    if _are_traced(written) or func is aten.view.dtype:
        raise RuntimeError("compiled code cannot write to a packed weight, nor view its bits.")
    if func.name() in PRODUCTS:
        return tracing.record(func, tree_map_only(torch.SymInt, int, args), kwargs)
    if func.is_view and func is not aten._conj.default:  # A copy would lose what is written to it.
        return _view(func, *tree_map_only(torch.SymInt, int, args), **kwargs)
    unpack = partial(tracing.record, aten.clone.default, kwargs={})
    args, kwargs = tree_map_only(PackedWeight, lambda x: unpack([x]), (args, kwargs))
    return func(*args, **kwargs)


def packed_parameter(weight: Tensor, packing: Packing, adopts: bool = False) -> PackedWeight:
    """Return the parameter that takes the place of `weight`, and if it `adopts` that, shares it."""
    plain = weight.lend() if type(weight) is PackedWeight else weight
    store = Store(packing.pack(plain), weight.shape, weight.dtype, packing)
    if adopts:
        store.adopt(plain)
    return parameter_of(store, weight.requires_grad)


def parameter_of(store: Store, trainable: bool, geometry: Geometry | None = None) -> PackedWeight:
    """Return a parameter over a store: by default, over the whole of it."""
    floating = store.dtype.is_floating_point or store.dtype.is_complex
    weight = nn.Parameter(PackedWeight(store.handle, geometry or store.geometry), floating)
    if floating:
        weight.register_hook(refuse_gradient)
    return weight.requires_grad_(trainable)


# Pickled models name `save_plain` and `_load`, so these may not move.
def save_plain(module: nn.Module, state: dict[str, Any], prefix: str, metadata: Any) -> None:
    """Put plain tensors in a state dict, so that any model and any file format can take it."""
    for key in list(takewhile(lambda key: key.startswith(prefix), reversed(state))):
        # With keep_vars=True the caller has asked for the parameters themselves.
        if type(state[key]) is PackedWeight and not isinstance(state[key], nn.Parameter):
            state[key] = state[key].lend()


def _load(version: int, values: Any, dtype: torch.dtype, facts: Any, trainable: bool) -> Tensor:
    check_pickle_version("weight", version, PICKLE_VERSION)
    if version == 1:  # It holds one Prepacked, and the name of its format.
        return parameter_of(Store([values], values.shape[::-1], dtype, Packing(facts)), trainable)
    shape, packing, geometry = facts
    store = Store(list(map(_from_saved, values)), shape, dtype, Packing(*packing))
    return parameter_of(store, trainable, geometry)


def _to_saved(piece: tiers.Prepacked) -> Any:
    """Give its arrays as tensors, which `torch.save` stores as they are and `torch.load` trusts."""
    x = piece.unpack()
    if isinstance(x, np.ndarray):
        return to_tensor(x)
    state = x.__getstate__()
    dtypes = {key: y.dtype.str for key, y in state.items() if isinstance(y, np.ndarray)}
    # They go as bytes, since torch cannot pickle every dtype.
    return state | {key: to_tensor(state[key].copy().view(np.uint8)) for key in dtypes}, dtypes


def _from_saved(saved: Any) -> tiers.Prepacked:
    if isinstance(saved, Tensor):
        return tiers.prepack(to_array(saved))
    (state, dtypes), x = saved, tiers.BlockQuantized.__new__(tiers.BlockQuantized)
    x.__setstate__(state | {key: to_array(state[key]).view(y) for key, y in dtypes.items()})
    return tiers.prepack(x)


torch.serialization.add_safe_globals([_load])
