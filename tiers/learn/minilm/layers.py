"""A linear layer, ``activation(x @ weight + bias + residual)``, in steps that change one thing."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from scipy.special import erf

import tiers
from tiers.learn.pretrained import Array

Gelu = Literal["gelu"] | None


def gelu(x: Array) -> Array:
    """The model's activation, a smooth relu, with as few temporaries as NumPy allows."""
    y: Array = x * 0.5**0.5
    erf(y, out=y)
    y += 1
    y *= x
    y *= 0.5
    return y


class Plain:
    """NumPy alone: a product, and then a pass over the result for each thing that is left."""

    def __init__(self, weight: Array, bias: Array) -> None:
        self.weight: Any = weight
        self.bias = bias

    def __call__(self, x: Array, residual: Array | None = None, activation: Gelu = None) -> Array:
        y = self.product(x, self.weight)
        y += self.bias
        if residual is not None:
            y += residual
        return gelu(y) if activation else y

    #: Attention, which has no weights, multiplies with this too.
    product: Callable[..., Array] = staticmethod(np.matmul)


class Unfused(Plain):
    """The same passes, with our product in the place of NumPy's."""

    product: Callable[..., Array] = staticmethod(tiers.gemm)


class Fused(Unfused):
    """One call, which finishes each part of the result while that part is still in the cache."""

    def __call__(self, x: Array, residual: Array | None = None, activation: Gelu = None) -> Array:
        return self.product(x, self.weight, residual, bias=self.bias, activation=activation)


class Prepacked(Fused):
    """The weights never change, so pack them once and not in every call."""

    def __init__(self, weight: Array, bias: Array) -> None:
        self.weight, self.bias = tiers.prepack(weight), bias


class Int8Weights(Fused):
    """A byte a weight, with a scale for each column. The arithmetic is still float32."""

    def __init__(self, weight: Array, bias: Array) -> None:
        self.weight, self.bias = tiers.prepack(tiers.quantize(weight, "int8", axis=0)), bias


class Int8(Int8Weights):
    """Quantize x too, with a scale for each token, and the sums are exact integers."""

    def __call__(self, x: Array, residual: Array | None = None, activation: Gelu = None) -> Array:
        return self.product(
            tiers.quantize(x, "uint8", axis=1),
            self.weight,
            residual,
            bias=self.bias,
            activation=activation,
            out_dtype="float32",
        )
