"""A weight matrix that is stored prepacked, and is a tensor to the code around it.

Models read their layers' weights for many reasons: for the dtype, to count or save them, or to tie
an embedding to them. So a converted weight stays a parameter. It answers questions about its shape
by itself, looks up rows in the packed form, and borrows its store's plain matrix for anything else.
"""

from __future__ import annotations

from itertools import takewhile
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_, tree_map_only

import tiers
from tiers.core.operands.pickles import check_pickle_version
from tiers.torch.arrays import is_ordinary, to_array
from tiers.torch.store import Store, pack

PICKLE_VERSION = 1


class PackedWeight(Tensor):
    """A tensor of shape (n, k) that has no memory of its own, only a `Store`."""

    store: Store

    def __new__(cls, store: Store) -> PackedWeight:
        with torch.inference_mode(False):  # A parameter must be usable outside that mode too.
            weight = Tensor._make_wrapper_subclass(cls, store.packed.shape[::-1], dtype=store.dtype)
        torch._C._set_throw_on_mutable_data_ptr(weight)  # Using its null address would crash.
        weight.store = store
        return weight

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run any of torch's operators that has such a weight among its arguments."""
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(cls.__torch_dispatch__)(func, types, args, kwargs)
        if func is torch.ops.aten.detach.default:
            return PackedWeight(args[0].store)
        if func is torch.ops.aten.embedding.default and is_ordinary(args[1]):
            return _look_up(args[0].store, args[1])
        if torch.Tag.inplace_view in func.tags:
            raise RuntimeError(f"{func} cannot change a packed weight. Assign to its .data.")

        given = args, kwargs or {}
        plain = tree_map_only(cls, lambda weight: weight.store.lend(), given)
        result = func(*plain[0], **plain[1])
        for weight in tree_leaves(given):
            if isinstance(weight, cls):
                weight.store.settle()
                tree_map_(weight.store.track, result)
        return result

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, values: Tensor) -> None:
        """`Module.to` and many loaders replace a parameter's values in this way."""
        if getattr(values, "store", None) is not self.store:
            self.store = _store_of(values, self.store.format)
            Tensor.data.__set__(self, PackedWeight(self.store))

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
        array = self.store.read().contiguous().numpy()
        array.flags.writeable = False
        return array

    def __dlpack__(self, **options: Any) -> Any:
        loan = self.store.lend()
        loan.view(torch.uint8).numpy()  # It tells the store that writes may go unseen.
        return loan.__dlpack__(**options)

    def tolist(self) -> list[Any]:
        return self.store.read().tolist()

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
    return nn.Parameter(PackedWeight(_store_of(weight, format)), weight.requires_grad)


def _store_of(weight: Tensor, format: str | None) -> Store:
    plain = weight.store.read() if isinstance(weight, PackedWeight) else weight
    return Store(pack(plain, format), weight.dtype, format)


# Pickled models name `save_plain` and `_load`, so these may not move.
def save_plain(module: nn.Module, state: dict[str, Any], prefix: str, metadata: Any) -> None:
    """Put plain tensors in a state dict, so that any model and any file format can take it."""
    for key in list(takewhile(lambda key: key.startswith(prefix), reversed(state))):
        # With keep_vars=True the caller has asked for the parameters themselves.
        if type(state[key]) is PackedWeight and not isinstance(state[key], nn.Parameter):
            state[key] = state[key].store.lend()


def _load(
    version: int, packed: tiers.Prepacked, dtype: torch.dtype, format: str | None, trainable: bool
) -> nn.Parameter:
    check_pickle_version("weight", version, PICKLE_VERSION)
    return nn.Parameter(PackedWeight(Store(packed, dtype, format)), trainable)


def _look_up(store: Store, indices: Tensor) -> Tensor:
    depth, count = store.packed.shape
    rows = to_array(indices.flatten())
    if rows.dtype.kind != "i":
        raise TypeError(f"an embedding's indices must be integers, not {indices.dtype}.")
    if rows.size and not 0 <= rows.min() <= rows.max() < count:
        raise IndexError(f"an index is out of range for an embedding of {count} rows.")
    return store.read(rows).contiguous().view(*indices.shape, depth)
