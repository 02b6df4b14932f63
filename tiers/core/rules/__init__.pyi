from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

DTYPE_NAMES: tuple[str, ...]

def as_dtype(spec: DTypeLike) -> np.dtype[Any]: ...
def infer_dtype(
    a_dtype: DTypeLike, b_dtype: DTypeLike, out_dtype: DTypeLike | None = None
) -> np.dtype[Any]: ...
def read_trans(flag: bool | str, name: str) -> int: ...
def infer_shape(
    a_shape: Sequence[int],
    b_shape: Sequence[int],
    *,
    trans_a: bool | str = False,
    trans_b: bool | str = False,
) -> tuple[int, ...]: ...
