"""The values of a converted weight: a packed matrix, and at times a plain one that is on loan.

Views, state dicts and most of torch's operators need plain memory, and whoever has it may write to
it. So a store unpacks one plain matrix and lends it to all of them. Before each use it *settles*:
it packs the plain matrix if that has changed, and frees it if nobody else holds it.
"""

from __future__ import annotations

import threading
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch._C import _DisableFuncTorch, _DisableTorchDispatch, _is_alias_of, _is_cow_tensor

import tiers
from tiers.packed.weights.columns import take_columns
from tiers.torch.arrays import to_array, to_tensor

#: For each choice of `convert`'s `weights`, what is prepacked in place of the (k, n) matrix.
FORMATS: dict[str | None, Callable[[NDArray[Any]], Any]] = {
    None: lambda matrix: matrix,
    "int8": lambda matrix: tiers.quantize(matrix, "int8", axis=0, block=32),
    "int4": lambda matrix: tiers.quantize(matrix, "int4", axis=0, block=32),
}
_lock = threading.RLock()


def pack(weight: Tensor, format: str | None) -> tiers.Prepacked:
    """Pack a plain weight, which torch holds as (n, k)."""
    return tiers.prepack(FORMATS[format](to_array(weight).T))


class Store:
    """A weight and its aliases, such as ``weight.data``, share one of these."""

    def __init__(self, packed: tiers.Prepacked, dtype: torch.dtype, format: str | None) -> None:
        self._packed, self.dtype, self.format = packed, dtype, format
        self._plain: Tensor | None = None
        self._checksum: int | None = None  # Of the packed values, once a loan has needed it.

    @property
    def packed(self) -> tiers.Prepacked:
        """The packed matrix, with every write so far."""
        plain = self._plain
        if plain is not None and not (_is_cow_tensor(plain) and _holders(plain)):
            self.settle()
        return self._packed

    def read(self, rows: NDArray[np.intp] | None = None) -> Tensor:
        """Return a copy of the weight, or of some of its rows, in any layout."""
        return _unpack(self.packed, rows).to(self.dtype)

    def lend(self) -> Tensor:
        """Return the plain matrix. A write to it, or to any view of it, reaches the weight."""
        with _alone():
            self.settle()
            if (plain := self._plain) is None:
                plain, self._checksum = self._make_plain(), None
                _mark(plain)
            loan, self._plain = plain.detach(), plain
        self.track(loan)
        return loan

    def track(self, x: Any) -> None:
        """If `x` holds the plain matrix, take that back when `x` goes as its last holder."""
        if type(x) is Tensor and (plain := self._plain) is not None and _is_alias_of(x, plain):
            weakref.finalize(x, self._take_back).atexit = False

    def settle(self) -> None:
        """Take in what was written. If it cannot be packed, undo it and raise."""
        with _alone():
            if (plain := self._plain) is None:
                return
            held = _holders(plain) > 0
            if self._has_changed(plain, held):
                try:
                    self._packed = pack(plain, self.format)
                except ValueError as error:
                    raise ValueError(f"a write to a packed weight was undone: {error}") from None
                finally:
                    if self.format:  # The holders must see the values that the layer uses.
                        plain.copy_(_unpack(self._packed))
                    self._checksum = _checksum(plain)
            _mark(plain)
            self._plain = plain if held else None

    def _take_back(self) -> None:
        with _alone(), suppress(ValueError):  # A finalizer cannot raise, so `settle` will.
            if (plain := self._plain) is not None and _holders(plain) == 1:
                if self._has_changed(plain, held=False):
                    self._packed = pack(plain, self.format)
                self._plain = None

    def _has_changed(self, plain: Tensor, held: bool) -> bool:
        # An address that was taken before the last mark may still write, so look once at the end.
        if _is_cow_tensor(plain) and (held or self._checksum is None):
            return False
        if self._checksum is None:
            self._checksum = _checksum(self._make_plain())
        return _checksum(plain) != self._checksum

    def _make_plain(self) -> Tensor:
        return _unpack(self._packed).to(
            self.dtype, copy=True, memory_format=torch.contiguous_format
        )


def _unpack(packed: tiers.Prepacked, rows: NDArray[np.intp] | None = None) -> Tensor:
    found = packed.unpack() if rows is None else take_columns(packed, rows)
    return to_tensor(found if isinstance(found, np.ndarray) else found.dequantize()).T


def _checksum(plain: Tensor) -> int:
    return zlib.crc32(to_array(plain).ravel().view(np.uint8).data)


def _mark(plain: Tensor) -> None:
    """Mark memory as copy-on-write (cow). torch clears the mark before it lets anything write.

    NumPy and other processes write unseen, so memory that they have been given stays unmarked.
    """
    if plain.untyped_storage().resizable() and not plain.is_shared():
        plain._lazy_clone()  # The clone goes at once, so nothing is ever copied.


def _holders(plain: Tensor) -> int:
    """Count the tensors over the memory of `plain`, less itself and the storage object."""
    return torch._C._storage_Use_Count(plain.untyped_storage()._cdata) - 2


@contextmanager
def _alone() -> Iterator[None]:
    """Keep out other threads, and what the caller has on: inference mode, tracers, transforms."""
    with _lock, torch.inference_mode(False), _DisableTorchDispatch(), _DisableFuncTorch():
        yield
