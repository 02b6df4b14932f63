"""A weight matrix that is stored only prepacked, and is a tensor to the code around it.

Models read their layers' weights for many reasons: for the dtype, to count or save them, or to tie
an embedding to them. So a converted weight stays a parameter. It answers questions about its shape
by itself, multiplies and looks up rows in the packed form, and unpacks a copy for anything else.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

import tiers
from tiers.core.operands.pickles import check_pickle_version
from tiers.packed.columns import take_columns
from tiers.torch.arrays import to_array, to_tensor

PICKLE_VERSION = 1
#: For each choice of `convert`'s `weights`, what is prepacked in place of the (k, n) matrix.
FORMATS: dict[str | None, Callable[[NDArray[Any]], Any]] = {
    None: lambda matrix: matrix,
    "int8": lambda matrix: tiers.quantize(matrix, "int8", axis=0, block=32),
    "int4": lambda matrix: tiers.quantize(matrix, "int4", axis=0, block=32),
}


class Store:
    """The values of a weight. Its aliases, such as ``weight.data``, share one of these."""

    def __init__(self, packed: tiers.Prepacked, dtype: torch.dtype, format: str | None) -> None:
        self.packed, self.dtype, self.format = packed, dtype, format

    @classmethod
    def of(cls, weight: Tensor, format: str | None) -> Store:
        """Pack a plain weight, which torch holds as (n, k)."""
        return cls(tiers.prepack(FORMATS[format](to_array(weight).T)), weight.dtype, format)

    def write(self, weight: Tensor) -> None:
        """Replace the values."""
        self.packed, self.dtype = Store.of(weight, self.format).packed, weight.dtype

    def read(self, rows: NDArray[np.intp] | None = None) -> Tensor:
        """Return a plain copy of the weight, or of some of its rows."""
        found = self.packed.unpack() if rows is None else take_columns(self.packed, rows)
        matrix = found if isinstance(found, np.ndarray) else found.dequantize()
        return to_tensor(matrix).T.to(self.dtype).contiguous()


class PackedWeight(Tensor):
    """A tensor of shape (n, k) that has no memory of its own, only a `Store`."""

    store: Store

    def __new__(cls, store: Store) -> PackedWeight:
        with torch.inference_mode(False):  # A parameter must be usable outside that mode too.
            weight = Tensor._make_wrapper_subclass(cls, store.packed.shape[::-1], dtype=store.dtype)
        weight.store = store
        return weight

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Seeing this method, torch's fused layers call their parts and do not unpack the weights.
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run any of torch's operators that has such a weight among its arguments."""
        if func is torch.ops.aten.detach.default:
            return PackedWeight(args[0].store)
        if func is torch.ops.aten.embedding.default:
            return _look_up(args[0].store, args[1])

        given = args, kwargs or {}
        plain = tree_map_only(cls, cls.unpack, given)
        result = func(*plain[0], **plain[1])
        for weight, copy in zip(_written(func, *given), _written(func, *plain), strict=True):
            if isinstance(weight, cls):
                weight.store.write(copy)
        return result

    def unpack(self) -> Tensor:
        """Return a plain copy."""
        return self.store.read()

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, values: Tensor) -> None:
        """`Module.to` and many loaders replace a parameter's values in this way."""
        if isinstance(values, PackedWeight):
            if values.store is self.store:
                return
            values = values.unpack()
        self.store = Store.of(values, self.store.format)
        Tensor.data.__set__(self, PackedWeight(self.store))

    def __setitem__(self, index: Any, values: Any) -> None:
        copy = self.unpack()
        copy[index] = values
        self.copy_(copy)

    def share_memory_(self) -> Tensor:
        """Do nothing: torch has no memory here to move. A forked process shares it as it is."""
        return self

    def numpy(self, *, force: bool = False) -> NDArray[Any]:
        return self.unpack().numpy()

    def tolist(self) -> list[Any]:
        return self.unpack().tolist()

    def __repr__(self, **_: Any) -> str:
        return f"PackedWeight({tuple(self.shape)}, {self.dtype}, weights={self.store.format!r})"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        store = self.store
        return _load, (PICKLE_VERSION, store.packed, store.dtype, store.format, self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        load, arguments = self.__reduce_ex__(None)  # A Prepacked never changes, so both share it.
        return load(*arguments)


def packed_parameter(weight: Tensor, format: str | None) -> nn.Parameter:
    """Return the parameter that takes the place of `weight`."""
    plain = weight.unpack() if isinstance(weight, PackedWeight) else weight
    return nn.Parameter(PackedWeight(Store.of(plain, format)), weight.requires_grad)


#: The copy of each store that is in a state dict now, so that tied weights are tied there too.
_saved: weakref.WeakKeyDictionary[Store, weakref.ref[Tensor]] = weakref.WeakKeyDictionary()


def save_plain(module: nn.Module, state: dict[str, Any], prefix: str, metadata: Any) -> None:
    """Put plain tensors in a state dict, so that any model and any file format can take it."""
    for name in module._parameters:
        weight = state.get(prefix + name)
        # With keep_vars=True the caller has asked for the parameters themselves.
        if isinstance(weight, PackedWeight) and not isinstance(weight, nn.Parameter):
            plain = _saved[weight.store]() if weight.store in _saved else None
            if plain is None or not any(plain is x for x in state.values()):
                plain = weight.unpack()
                _saved[weight.store] = weakref.ref(plain)
            state[prefix + name] = plain


def _load(
    version: int, packed: tiers.Prepacked, dtype: torch.dtype, format: str | None, trainable: bool
) -> nn.Parameter:
    check_pickle_version("weight", version, PICKLE_VERSION)
    return nn.Parameter(PackedWeight(Store(packed, dtype, format)), trainable)


def _written(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    """Return the tensors that a call of an operator changes."""
    declared = func._schema.arguments
    named = dict(zip((x.name for x in declared), args, strict=False)) | kwargs
    return tree_leaves([named.get(x.name) for x in declared if x.is_write])


def _look_up(store: Store, indices: Tensor) -> Tensor:
    depth, count = store.packed.shape
    rows = indices.flatten().numpy(force=True)
    if rows.dtype.kind != "i":
        raise TypeError(f"an embedding's indices must be integers, not {indices.dtype}.")
    if rows.size and not 0 <= rows.min() <= rows.max() < count:
        raise IndexError(f"an index is out of range for an embedding of {count} rows.")
    return store.read(rows).view(*indices.shape, depth)
