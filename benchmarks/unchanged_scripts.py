"""Times NumPy code that knows nothing of this library, outside and inside `tiers.accelerate()`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from turns import race, thread_counts

import tiers
from tiers.bench.tables import columns, count, duration, figure

rng = np.random.default_rng(0)


def walks() -> Callable[[], Any]:
    """matrix_power of an int64 adjacency matrix, 500 x 500, to the 4th"""
    edges = (rng.random((500, 500)) < 0.05).astype(np.int64)
    return lambda: np.linalg.matrix_power(edges, 4)


def attention() -> Callable[[], Any]:
    """float16 attention with its projections, 256 tokens, 8 heads of 64"""
    x = rng.standard_normal((256, 512)).astype(np.float16)
    weights = (rng.standard_normal((4, 512, 512)) / 512**0.5).astype(np.float16)

    def layer() -> Any:
        q, k, v = ((x @ w).reshape(256, 8, 64).swapaxes(0, 1) for w in weights[:3])
        return _attend(q, k, v).swapaxes(0, 1).reshape(256, 512) @ weights[3]

    return layer


def bare_attention() -> Callable[[], Any]:
    """the same without the projections"""
    q, k, v = rng.standard_normal((3, 8, 256, 64)).astype(np.float16)
    return lambda: _attend(q, k, v)


def _attend(q: Any, k: Any, v: Any) -> Any:
    scores = (q @ k.mT).astype(np.float32) / 8  # Softmax is done in float32, as models do it.
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    return (shares / shares.sum(-1, keepdims=True)).astype(np.float16) @ v


def transforms(dtype: str) -> Callable[[], Any]:
    """a stack of 20,000 transforms of 4 x 4, composed with another"""
    parents, children = rng.standard_normal((2, 20_000, 4, 4)).astype(dtype)
    return lambda: parents @ children


def batched_einsum() -> Callable[[], Any]:
    """plain einsum("bij,bjk->bik") of float32, 64 x 128 x 128"""
    a, b = rng.standard_normal((2, 64, 128, 128), np.float32)
    return lambda: np.einsum("bij,bjk->bik", a, b)


def integer_dot() -> Callable[[], Any]:
    """dot of int64, 512 x 512, with entries of any size"""
    a, b = rng.integers(-(2**63), 2**63, (2, 512, 512))
    return lambda: np.dot(a, b)


def large_floats() -> Callable[[], Any]:
    """one float64 product of 1000 x 1000, which is left to NumPy"""
    a, b = rng.standard_normal((2, 1000, 1000))
    return lambda: a @ b


def training() -> Callable[[], Any]:
    """20 training steps, a batch of 16 through float64 layers of 784, 512 and 512"""
    x, target = rng.standard_normal((16, 784)), rng.standard_normal((16, 512))
    first, second = (rng.standard_normal((k, 512)) / k**0.5 for k in (784, 512))

    def step() -> Any:  # We take the products with 16 rows, and leave the gradients to NumPy.
        hidden = np.maximum(x @ first, 0)
        error = hidden @ second - target
        hidden_error = (error @ second.T) * (hidden > 0)
        return x.T @ hidden_error, hidden.T @ error

    def steps() -> Any:
        for _ in range(20):
            gradients = step()
        return gradients[0]

    return steps


def left_calls() -> dict[str, Callable[[], Any]]:
    """Calls that we decline, whose extra time is what asking us costs."""
    x, y = rng.standard_normal((3, 3)), rng.standard_normal((32, 32))
    return {
        "x @ x, 3 x 3": lambda: x @ x,
        "x.dot(x)": lambda: x.dot(x),
        "inner(x, x)": lambda: np.inner(x, x),
        "vecdot(x, x)": lambda: np.vecdot(x, x),
        'einsum("ij,jk", x, x)': lambda: np.einsum("ij,jk", x, x),
        "dot(y, y), 32 x 32": lambda: np.dot(y, y),
        'einsum("ij,ij->i", y, y)': lambda: np.einsum("ij,ij->i", y, y),
    }


def main() -> None:
    scripts = {make.__doc__: make() for make in (walks, attention, bare_attention)}
    scripts |= {f"{transforms.__doc__}, {x}": transforms(x) for x in ("float32", "float64")}
    scripts |= {make.__doc__: make() for make in (batched_einsum, integer_dot)}
    scripts |= {make.__doc__: make() for make in (large_floats, training)}
    for threads in thread_counts(__doc__):
        rows = [[count(threads, "thread"), "NumPy", "inside", "speed-up"]]
        for name, script in scripts.items():
            plain, inside = race(script, script, threads, tiers.accelerate)
            rows.append([name, duration(plain), duration(inside), figure(plain / inside)])
        print(columns(rows), end="\n\n")
    rows = [["left to NumPy", "NumPy", "inside", "extra ns"]]
    for name, call in left_calls().items():
        plain, inside = race(call, call, 1, tiers.accelerate)
        rows.append([name, duration(plain), duration(inside), f"{(inside - plain) * 1e9:.0f}"])
    print(columns(rows))


if __name__ == "__main__":
    main()
