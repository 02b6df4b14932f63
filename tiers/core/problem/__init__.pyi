from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiers.core.operands.block_quantized import BlockQuantized

ACTIVATIONS: tuple[str | None, ...]

class Problem:
    m: int
    n: int
    k: int
    shape: tuple[int, ...]
    batch: tuple[int, ...]
    batch_count: int
    # NumPy arrays, or CuPy arrays if on_device.
    a: Any
    b: Any
    out: Any
    c: Any
    bias: Any
    a_zero: Any
    b_zero: Any
    scales: list[Any]
    blocks: BlockQuantized | None
    conjugate_a: bool
    conjugate_b: bool
    a_dtype: np.dtype[Any]
    b_dtype: np.dtype[Any]
    dtype: np.dtype[Any]
    accumulator: np.dtype[Any]
    epilogue_dtype: np.dtype[Any]
    alpha: Any
    beta: Any
    activation: str | None
    compute: str | None
    reproducible: bool
    on_device: bool
    prepacked: bool
    quantized: bool
    in_place: bool
    symmetric: bool
    hermitian: bool
    max_threads: int

def problem_of(a: object, b: object, c: object = None, **options: object) -> Problem: ...
def check_operand(
    dtype: np.dtype[Any], scale: NDArray[Any], zero_point: NDArray[Any], k_axis: int, name: str
) -> int: ...
def check_blocks(x: BlockQuantized, side: str, transposed: bool, name: str) -> int: ...
