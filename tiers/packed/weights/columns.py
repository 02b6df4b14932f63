"""Reading a few columns of a prepacked matrix, as an embedding does that shares its weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiers.core.operands.block_quantized import BlockQuantized
from tiers.core.operands.quantized import Quantized
from tiers.packed.weights.prepacked import Prepacked


def take_columns(b: Prepacked, indices: NDArray[np.intp]) -> NDArray[Any] | Quantized:
    """Return ``b.unpack()[:, indices]`` without unpacking the rest. They lie in ``range(n)``.

    The columns of a `BlockQuantized` come dequantized.
    """
    values = b._values
    if isinstance(values, BlockQuantized):
        return values._take_lines(indices).T
    if values.ndim == 2:
        found = values[:, indices]
    else:
        sliver, within = np.divmod(indices, values.shape[-1])
        found = values[sliver, :, within].T
    if b._quantization is None:
        return found
    return Quantized(found, *(x[:, indices] if x.size > 1 else x for x in b._quantization))
