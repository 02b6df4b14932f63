from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tiers.core.operands.block_quantized import BlockQuantized
from tiers.core.operands.prepacked import PrepackedOperand
from tiers.core.operands.quantized import Quantized

def matmul(
    a: ArrayLike | Quantized | BlockQuantized | PrepackedOperand,
    b: ArrayLike | Quantized | BlockQuantized | PrepackedOperand,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    tier: str = "auto",
    axes: list[Any] | None = None,
    casting: str = "same_kind",
    order: str | None = "K",
    signature: Any = None,
    subok: bool = True,
) -> Any: ...
def product(a: Any, b: Any, loop: np.dtype[Any], out: Any, tier: str) -> Any: ...
