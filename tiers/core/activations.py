"""The activations in NumPy, by their definitions. `codes.h` has the list of their names."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _special(name: str, x: Array) -> Any:
    import scipy.special  # It is slow to import, and most programs never need it.

    return getattr(scipy.special, name)(x)


def _gated(x: Array, gate: Array) -> Array:
    return np.where(gate == 0, 0, x * gate)  # At -inf the limit is 0, but the product NaN.


# These keep the dtype of x.
CLIPPED: dict[str, Callable[[Array], Any]] = {
    "relu": lambda x: x.clip(0, None),
    "relu6": lambda x: x.clip(0, 6),
}
# These are computed in float64. expit is the sigmoid, and ndtr the normal distribution function.
SMOOTH: dict[str, Callable[[Array], Any]] = {
    "tanh": np.tanh,
    "sigmoid": lambda x: _special("expit", x),
    "silu": lambda x: _gated(x, _special("expit", x)),
    "gelu": lambda x: _gated(x, _special("ndtr", x)),
    # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
    "gelu_tanh": lambda x: _gated(
        x, _special("expit", 2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    ),
}


def activate(x: Array, name: str | None) -> Array:
    """Apply the activation called `name`."""
    if name is None:
        return x
    return np.asarray(CLIPPED[name](x) if name in CLIPPED else SMOOTH[name](x.astype(np.float64)))
