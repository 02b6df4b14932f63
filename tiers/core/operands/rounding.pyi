from typing import Any

import numpy as np
from numpy.typing import NDArray

NOT_FINITE: str

def round_rows(
    x: NDArray[np.float32], symmetric: bool, each_row: bool
) -> tuple[NDArray[Any], NDArray[np.float32], NDArray[np.int32]] | None: ...
def round_blocks(
    x: NDArray[np.float32], bits: int, codes: NDArray[np.uint8], scales: NDArray[np.float32]
) -> None: ...
