"""The values of a converted weight: packed matrices, and at times a plain tensor that is on loan.

State dicts and most of torch's operators need plain memory, and whoever has it may write to it. So
a store unpacks one plain tensor and lends it to all of them. Before each use it *settles*: it packs
the plain tensor if that has changed, and frees it if nobody else holds it. After
``weight.data = x``, the plain tensor is `x` itself, which the store has *adopted*.
"""

from __future__ import annotations

import math
import secrets
import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch._C import _DisableFuncTorch, _DisableTorchDispatch, _is_alias_of, _is_cow_tensor
from torch.nn import Parameter

import tiers
from tiers.packed.weights.columns import take_columns
from tiers.torch.arrays import geometry_of, to_array, to_tensor

Compute = Literal["int8"] | None
#: The choices of `convert`'s `weights`.
FORMATS = None, "int8", "int4"
#: The format of a weight from a GGUF file. What is written to it is rounded to int8.
FROM_FILE = "gguf"
#: In 32 bits or more, torch multiplies by a weight of this size before we could call `gemm`.
#: For an input of one row, that is so up to twice the size.
SMALL = 2**17
#: Each store, by the number in its `handle`.
STORES: weakref.WeakValueDictionary[int, Store] = weakref.WeakValueDictionary()
_lock = threading.RLock()


class Packing(NamedTuple):
    """How a weight is cut into *pieces*, each a (k, n) `Prepacked`, and how those are used.

    A weight is an (n, k) matrix, or a stack of them such as a layer's experts.
    """

    format: str | None = None
    compute: Compute = None
    transposed: bool = False  # Its matrices are (k, n).
    parts: int = 1  # Each matrix is so many that are used apart, such as q, k and v.

    def cut(self, weight: Tensor) -> list[Tensor]:
        """Return the view of a plain weight that each piece holds."""
        stack = weight if self.transposed else weight.mT
        matrices = stack if stack.ndim > 2 else [stack]
        return [part for matrix in matrices for part in matrix.tensor_split(self.parts, 1)]

    def pack(self, weight: Tensor) -> list[tiers.Prepacked]:
        """Return the pieces of a plain weight."""
        pieces: Any = map(to_array, self.cut(weight))
        if self.format:
            format = "int8" if self.format == FROM_FILE else self.format
            pieces = (tiers.quantize(x, format, axis=0, block=32) for x in pieces)
        return [tiers.prepack(x) for x in pieces]


class Store:
    """A weight and its aliases, such as ``weight.data`` and ``weight.T``, share one of these."""

    def __init__(
        self, pieces: list[tiers.Prepacked], shape: Any, dtype: torch.dtype, packing: Packing
    ) -> None:
        self._pieces, self.shape, self.dtype, self.packing = pieces, tuple(shape), dtype, packing
        self.is_one_piece = len(shape) == 2 and len(pieces) == 1
        self.small_input: float = -1  # An input of up to this many values is left to torch.
        if packing.format is None and dtype.itemsize >= 4 and math.prod(shape) <= 2 * SMALL:
            self.small_input = math.inf if math.prod(shape) <= SMALL else pieces[0].shape[0]
        self._plain: Tensor | None = None
        self._checksum: int | None = None  # Of the values last packed, once a loan has needed it.
        self._token: object = None  # What `_mark` gave when the plain tensor was last unchanged.
        self._is_adopted = False
        self._kept: dict[bool, Tensor] = {}
        STORES[number := secrets.randbits(63)] = self
        with unobserved():
            self.handle = torch.tensor(number, device="cpu")  # It stands for us in a graph.
            self.geometry = geometry_of(torch.empty(shape, device="meta"))

    @property
    def pieces(self) -> list[tiers.Prepacked]:
        """The packed matrices, with every write so far."""
        plain = self._plain
        if plain is not None and not (self._is_unwritten(plain) and _holders(plain)):
            self.settle()
        return self._pieces

    def read_rows(self, rows: Tensor) -> Tensor:
        """Return a copy of some rows of a weight that is one (n, k) matrix."""
        return _numbers(take_columns(self.pieces[0], to_array(rows))).T.to(self.dtype).contiguous()

    def lend(self) -> Tensor:
        """Return the plain tensor. A write to it, or to any view of it, reaches the weight."""
        with unobserved():
            self.settle()
            if (plain := self._plain) is None:
                plain, self._checksum, self._is_adopted = self._unpack(), None, False
                self._token = _mark(plain)
            loan, self._plain = plain.detach(), plain
        self.track(loan)
        return loan

    def adopt(self, x: Tensor) -> None:
        """Follow the writes to `x`, from which the pieces were packed, while a tensor holds it."""
        with unobserved():
            self._checksum, plain = _checksum(x), x.detach()
            self._token, self._is_adopted, self._plain = _mark(plain), True, plain
        self.track(x)

    def keep(self, trainable: bool = False) -> Tensor:
        """Return a loan that lasts as long as the store, so that it is never unpacked again."""
        if trainable not in self._kept:
            with unobserved():
                loan = self.lend()
                loan.requires_grad = trainable
                if trainable:
                    loan.register_hook(refuse_gradient)
            self._kept[trainable] = loan
        return self._kept[trainable]

    def is_plain(self, x: Tensor) -> bool:
        """Tell whether `x` is the whole of the plain tensor."""
        plain = self._plain if type(x) in (Tensor, Parameter) else None
        return plain is not None and x.is_set_to(plain) and x.is_conj() == plain.is_conj()

    def track(self, x: Any) -> None:
        """If `x` holds the plain tensor, take that back when `x` goes as its last holder."""
        plain = self._plain if type(x) in (Tensor, Parameter) else None
        if plain is not None and _is_alias_of(x, plain):
            weakref.finalize(x, self._take_back).atexit = False

    def settle(self) -> None:
        """Take in what was written. If it cannot be packed, undo it and raise."""
        with unobserved():
            if (plain := self._plain) is None:
                return
            held = _holders(plain) > 0
            if self._has_changed(plain, held):
                try:
                    self._pieces = self.packing.pack(plain)
                except ValueError as error:
                    self._unpack(plain)
                    raise ValueError(f"a write to a packed weight was undone: {error}") from None
                else:  # Holders see the values that the layer uses, but a caller's own stay exact.
                    if self.packing.format and not self._is_adopted:
                        self._unpack(plain)
                finally:
                    self._checksum = _checksum(plain)
            self._token = _mark(plain)
            self._plain = plain if held else None

    def _take_back(self) -> None:
        with unobserved(), suppress(ValueError):  # A finalizer cannot raise, so `settle` will.
            if (plain := self._plain) is not None and _holders(plain) == 1:
                if self._has_changed(plain, held=False):
                    self._pieces = self.packing.pack(plain)
                self._plain = None

    @property
    def has_own_strides(self) -> bool:
        """Whether an adopted tensor lies in another order than the one that packed views assume."""
        return (plain := self._plain) is not None and not plain.is_contiguous()

    def _is_unwritten(self, plain: Tensor) -> bool:
        return _is_cow_tensor(plain) and vars(plain.untyped_storage()).get("token") is self._token

    def _has_changed(self, plain: Tensor, held: bool) -> bool:
        # An address that was taken before the last mark may still write, so look once at the end.
        if self._is_unwritten(plain) and (held or self._checksum is None):
            return False
        if self._checksum is None:
            self._checksum = _checksum(self._unpack())
        return _checksum(plain) != self._checksum

    def _unpack(self, plain: Tensor | None = None) -> Tensor:
        plain = torch.empty(self.shape, dtype=self.dtype, device="cpu") if plain is None else plain
        for piece, place in zip(self._pieces, self.packing.cut(plain), strict=True):
            place.copy_(_numbers(piece.unpack()))
        return plain


def refuse_gradient(gradient: Tensor | None) -> NoReturn:
    """Packing would round a small update away."""
    raise RuntimeError(
        "a weight that tiers.torch.convert has packed is for inference, and has no gradients. "
        "Freeze it with requires_grad_(False), or train before converting."
    )


def _numbers(x: Any) -> Tensor:
    return to_tensor(x if isinstance(x, np.ndarray) else x.dequantize())


def _checksum(plain: Tensor) -> int:
    return zlib.crc32(to_array(plain).ravel().view(np.uint8).data)


def _mark(plain: Tensor) -> object:
    """Mark memory as copy-on-write (cow). torch clears the mark before it lets anything write.

    NumPy and other processes write unseen, so memory that they have been given stays unmarked.
    Several stores may adopt one memory. So it lists their tensors, and each mark has a token, which
    this returns.
    """
    memory = plain.untyped_storage()
    vars(memory).setdefault("plains", weakref.WeakValueDictionary())[id(plain)] = plain
    if memory.resizable() and not (plain.is_shared() or _is_cow_tensor(plain)):
        plain._lazy_clone()  # The clone goes at once, so nothing is ever copied.
        memory.token = object()
    return vars(memory).get("token")


def _holders(plain: Tensor) -> int:
    """Count the tensors over the memory of `plain`, less the stores' own and the storage object."""
    memory = plain.untyped_storage()
    return torch._C._storage_Use_Count(memory._cdata) - len(memory.plains) - 1


@contextmanager
def unobserved() -> Iterator[None]:
    """Keep out other threads, and what the caller has on: inference mode, tracers, transforms."""
    with _lock, torch.inference_mode(False), _DisableTorchDispatch(), _DisableFuncTorch():
        yield
