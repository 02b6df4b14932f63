"""Between CPU tensors and NumPy arrays, without a copy."""

from functools import reduce
from operator import or_
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch._C import DispatchKey, DispatchKeySet, _dispatch_keys, _dispatch_tls_local_include_set
from torch.autograd import forward_ad

from tiers.core.rules import DTYPE_NAMES, as_dtype

#: A view's shape, strides and offset.
Geometry = tuple[tuple[int, ...], tuple[int, ...], int]
BFLOAT16 = as_dtype("bfloat16")
PLAIN = torch.Tensor, torch.nn.Parameter, type(None)
#: torch's dispatch keys for a dense CPU tensor in an ordinary call. Tracing, `vmap`, nested tensors
#: and all else that gives an operator another meaning add a key, to the tensor or to the thread.
ORDINARY = "CPU", "AutogradCPU", "AutocastCPU", "ADInplaceOrView", "BackendSelect"
OTHER_KEYS = ~reduce(or_, (DispatchKeySet(getattr(DispatchKey, x)).raw_repr() for x in ORDINARY))


def name_of(dtype: torch.dtype) -> str:
    """Return the name by which we know a dtype, such as "float32"."""
    name = str(dtype).removeprefix("torch.")
    if name not in DTYPE_NAMES and name != "bool":
        raise TypeError(f"gemm does not take {dtype}. Use one of {', '.join(DTYPE_NAMES)}.")
    return name


def geometry_of(x: torch.Tensor) -> Geometry:
    return tuple(x.shape), x.stride(), x.storage_offset()


def is_ordinary(x: torch.Tensor, bias: torch.Tensor | None = None) -> bool:
    """Tell whether we may compute on these without torch, and so unseen by it."""
    if type(x) not in PLAIN or type(bias) not in PLAIN or forward_ad._current_level >= 0:
        return False
    keys = _dispatch_keys(x).raw_repr() | _dispatch_tls_local_include_set().raw_repr()
    return not keys & OTHER_KEYS


def to_array(x: torch.Tensor) -> NDArray[Any]:
    """View a tensor's values."""
    if not x.is_cpu:
        raise ValueError(f"a converted layer runs on the CPU, but this tensor is on {x.device}.")
    if x.dtype is torch.bfloat16:  # torch does not know NumPy's bfloat16, so it passes as bits.
        return to_array(x.view(torch.int16)).view(BFLOAT16)
    # `Tensor.numpy` would forbid resizing x for good, and `Tensor.__dlpack__` is slow.
    capsule = torch._C._to_dlpack_versioned(x.clone() if x.is_conj() or x.is_neg() else x)
    return np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))


def to_tensor(x: NDArray[Any]) -> torch.Tensor:
    """View an array."""
    if x.dtype == BFLOAT16:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)
