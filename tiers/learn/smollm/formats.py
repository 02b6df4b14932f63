"""The ways to store a matrix of weights, and the layer that multiplies by one."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ml_dtypes import bfloat16

import tiers
from tiers.learn.pretrained import Array


class Format(NamedTuple):
    """`store` converts a float32 matrix of outputs x inputs. `compute` is passed to `gemm`."""

    store: Callable[[Array], Any]
    compute: Literal["int8"] | None = None


def in_blocks(dtype: str) -> Callable[[Array], tiers.BlockQuantized]:
    """Round to `dtype`, with a scale for each 32 weights that are neighbours in a sum."""
    return lambda weight: tiers.quantize(weight, dtype, axis=1, block=32)


FORMATS = {
    "float32": Format(lambda weight: weight),
    "bfloat16": Format(lambda weight: weight.astype(bfloat16)),
    "int8": Format(in_blocks("int8")),
    "int4": Format(in_blocks("int4")),
    "int8, compute=int8": Format(in_blocks("int8"), compute="int8"),
    "int4, compute=int8": Format(in_blocks("int4"), compute="int8"),
}


class Linear:
    """``activation(x @ weight.T + residual)`` in one call. `x` and the result are float32."""

    def __init__(self, weight: Array, format: Format) -> None:
        self.weight = tiers.prepack(format.store(weight), trans=True)
        self.compute = format.compute

    def __call__(
        self, x: Array, residual: Array | None = None, activation: str | None = None
    ) -> Array:
        y: Array = tiers.gemm(
            x, self.weight, residual, activation=activation, out_dtype=x.dtype, compute=self.compute
        )
        return y
