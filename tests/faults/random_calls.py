"""Seeded random calls of `gemm`, with every array in memory that fits it to the byte."""

import math
import mmap
from typing import NamedTuple

import numpy as np
from blocks.support import FORMATS, RARER, already_rounded, random_blocks

import tiers
from faults.system import forbid, pages
from tiers.core.problem import ACTIVATIONS
from tiers.core.rules import DTYPE_NAMES, as_dtype
from tiers.testing.cases import random_matrix

MIXED_TYPES = [
    ("uint8", "int8", "int32"),
    ("int8", "int8", "int32"),
    ("int8", "uint8", "int32"),
    ("int16", "uint8", "int32"),
    ("bool", "int16", "int64"),
    ("float16", "float32", "float32"),
    ("bfloat16", "bfloat16", "float32"),
    ("int8", "float64", "float16"),
    ("float32", "complex64", "complex128"),
]
FILLING = 0xA5


def on_the_heap(size):
    """AddressSanitizer watches both ends of this."""
    return np.empty(size, np.uint8)


def between_guard_pages(size, *, at_end):
    """One byte past the chosen end is a crash, even for loads that no sanitizer instruments."""
    page = mmap.PAGESIZE
    room = -(-size // page) * page
    memory = pages(room + 2 * page)
    for guard in (0, page + room):
        forbid(memory[guard : guard + page])
    start = page + room - size if at_end else page
    return memory[start : start + size]


class Placed(NamedTuple):
    array: np.ndarray
    memory: np.ndarray  # its bytes from first to last, with any gaps


class Call(NamedTuple):
    plain: dict  # the arguments as ordinary arrays, for a reference
    awkward: dict  # the same values as they are tried
    inputs: list[Placed]
    out: Placed | None


class RandomCalls:
    """Floats are small whole numbers, so that every order of summation gives the same result."""

    def __init__(self, seed, allocate):
        self.rng, self.allocate = np.random.default_rng(seed), allocate

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def sizes(self):
        """Return a batch, m, n and k. Each is tiny, near a tile, or past a cache block."""
        while True:
            batch = self.pick((), (), (), (3,), (2, 5), (40,))
            tops = [self.pick(1, 4, 18, 70, 70, 300, 5000) for _ in "mnk"]
            m, n, k = (int(self.rng.integers(1, top + 1)) for top in tops)
            if math.prod(batch) * (m * n * k + 30 * (m * k + k * n + m * n)) < 1e7:
                return batch, m, n, k

    def values(self, shape, dtype):
        if dtype == "bool":
            return self.rng.random(shape) < 0.5
        return random_matrix(self.rng, shape, dtype, "random" if "int" in dtype else "whole")

    def place(self, values):
        """Copy `values` into a random layout."""
        dtype, order = values.dtype, list(range(values.ndim))
        if dtype.kind in "iufc" and self.chance(0.05):
            dtype = dtype.newbyteorder()
        if self.chance(0.3):
            self.rng.shuffle(order)
        awkward = self.chance(0.4)
        strides, step = [0] * values.ndim, dtype.itemsize
        for axis in reversed(order):
            if awkward:  # A gap of whole elements, or one that breaks their alignment.
                step += self.pick(0, 0, 0, dtype.itemsize, 3 * dtype.itemsize, 1)
            strides[axis] = -step if awkward and self.chance(0.2) else step
            step *= values.shape[axis]
        reach = [stride * (size - 1) for stride, size in zip(strides, values.shape, strict=True)]
        memory = self.allocate(sum(map(abs, reach)) + dtype.itemsize)
        memory[:] = FILLING
        first = -sum(min(x, 0) for x in reach)
        array = np.ndarray(values.shape, dtype, memory, first, strides)
        array[...] = values
        return Placed(array, memory)

    def call(self):
        batch, m, n, k = self.sizes()
        one_type = self.pick("float32", "float32", "float64", *[self.pick(*DTYPE_NAMES)] * 4)
        a_type, b_type, result = self.pick(*MIXED_TYPES) if self.chance(0.25) else [one_type] * 3
        quantized = self.chance(0.1)
        if quantized:
            a_type, b_type = self.pick("float32", "int8", "uint8"), self.pick("int8", "uint8")
            result = "float32"
        plain, awkward, inputs = {"out_dtype": result}, {}, []

        def give(name, shape, dtype, broadcast=False):
            stored = [1 if broadcast and self.chance(0.5) else size for size in shape]
            values = self.values(stored, dtype)
            if quantized and "int" in dtype:  # Their sums too must be exact in float32.
                values //= 16
            inputs.append(self.place(values))
            plain[name] = np.broadcast_to(values, shape)
            awkward[name] = np.broadcast_to(inputs[-1].array, shape)

        for name, dtype, matrix in (("a", a_type, (m, k)), ("b", b_type, (k, n))):
            trans = plain[f"trans_{name}"] = self.pick("N", "N", "T", "C")
            shape = self.pick(batch, batch, ()) + (matrix if trans == "N" else matrix[::-1])
            give(name, shape, dtype, broadcast=self.chance(0.1))
            if quantized and "int" in dtype:
                along = [1] * len(shape)
                axis = -2 if (name == "a") == (trans == "N") else -1
                along[axis] = self.pick(1, shape[axis])
                scale, zero = 2.0 ** self.rng.integers(-1, 2, along), self.rng.integers(0, 4, along)
                for arguments in (plain, awkward):
                    arguments[name] = tiers.Quantized(arguments[name], scale, zero)
        if a_type == b_type and not quantized and m <= 300 and self.chance(0.15):
            # A matrix by its own transpose.
            plain["b"], awkward["b"], n = plain["a"], awkward["a"], m
            plain["trans_b"] = self.pick("T", "C") if plain["trans_a"] == "N" else "N"
        shape = (*np.broadcast_shapes(plain["a"].shape[:-2], plain["b"].shape[:-2]), m, n)

        if self.chance(0.5):
            plain |= {"alpha": self.pick(1, 2, -1), "beta": self.pick(1, -2, 0)}
            if self.chance(0.6):
                give("c", shape, result, broadcast=self.chance(0.3))
            if self.chance(0.4):
                give("bias", self.pick((n,), (m, 1)), result)
            if "complex" not in result and self.chance(0.5):
                plain["activation"] = self.pick(*ACTIVATIONS[: 3 if "int" in result else None])

        out = None
        if self.chance(0.8):
            in_place = "c" in plain and self.chance(0.5)
            out = self.place(plain["c"] if in_place else np.ones(shape, as_dtype(result)))
            awkward |= dict.fromkeys(["out", "c"] if in_place else ["out"], out.array)
        awkward |= {"threads": self.pick(1, 1, 2, 3), "reproducible": self.chance(0.1)}
        if self.chance(0.15):
            side = self.pick("a", "b", "b", "b")
            awkward[side] = tiers.prepack(awkward[side], side=side, trans=plain[f"trans_{side}"])
            awkward[f"trans_{side}"] = False
        return Call(plain, plain | awkward, inputs, out)

    def call_with_weights(self):
        """Floats by quantized weights. The values of a lose nothing to compute="int8"."""
        batch, m, n, k = self.sizes()
        k = min(k, 700)  # The sums must be exact in float32.
        dtype = as_dtype(self.pick("float32", "float32", "float16", "bfloat16"))
        shape = (*self.pick(batch, ()), k, n)
        if self.chance(0.25):
            dtype, data = np.float32, self.values(shape, self.pick("int8", "uint8"))
            zero_point = self.pick(0, self.rng.integers(0, 100, (*shape[:-2], 1, n)))
            weights = self.place(data)
            plain_b, b = (tiers.Quantized(x, 0.5, zero_point) for x in (data, weights.array))
        else:
            format = dict(zip(("bits", "offset"), self.pick(*FORMATS), strict=True))
            format["block"] = self.pick(32, 64, 128)
            b = random_blocks(self.rng, shape, **self.pick(format, self.pick(*RARER)))
            plain_b, memory = b.dequantize(), self.allocate(b.nbytes)
            weights = Placed(memory.reshape(b._records.shape), memory)
            weights.array[...], b._records = b._records, weights.array
        a = already_rounded(self.rng, math.prod(batch) * m, k).reshape(*batch, m, k).astype(dtype)
        plain = {"a": a, "b": plain_b, "out_dtype": "float32", "alpha": self.pick(1, 1, -2)}
        inputs, out = [self.place(a), weights], self.place(np.ones((*batch, m, n), np.float32))
        awkward = {
            "a": inputs[0].array,
            "b": tiers.prepack(b) if self.chance(0.15) else b,
            "out": out.array,
            "compute": self.pick(None, "int8"),
            "threads": self.pick(1, 1, 2, 3),
        }
        return Call(plain, plain | awkward, inputs, out)
