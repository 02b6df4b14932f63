"""Between CPU tensors and NumPy arrays, without a copy. A call costs less than DLPack's."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tiers.core.rules import DTYPE_NAMES, as_dtype

BFLOAT16 = as_dtype("bfloat16")


def name_of(dtype: torch.dtype) -> str:
    """Return the name by which we know a dtype, such as "float32"."""
    name = str(dtype).removeprefix("torch.")
    if name not in DTYPE_NAMES and name != "bool":
        raise TypeError(f"gemm does not take {dtype}. Use one of {', '.join(DTYPE_NAMES)}.")
    return name


def to_array(x: torch.Tensor) -> NDArray[Any]:
    """View a tensor's values."""
    if not x.is_cpu:
        raise ValueError(f"a converted layer runs on the CPU, but this tensor is on {x.device}.")
    if x.dtype is torch.bfloat16:  # torch does not know NumPy's bfloat16, so it passes as bits.
        return x.view(torch.int16).numpy().view(BFLOAT16)
    return x.numpy(force=True)


def to_tensor(x: NDArray[Any]) -> torch.Tensor:
    """View an array."""
    if x.dtype == BFLOAT16:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)
