"""Time the linear layers of a GGUF file with compute="int8", beside llama.cpp's own kernels.

    python benchmarks/gguf_layers.py LIBRARY model.gguf
    python benchmarks/gguf_layers.py LIBRARY Q4_K Q6_K --shape 4096x4096

LIBRARY is llama.cpp's libggml-cpu. Build it for this CPU: a packaged one may lack AVX. It gets all
the layers as one graph, repacked where llama.cpp would repack them, and we get a call for each. A
kind's name stands for random layers of --megabytes in all. A ratio is its best time over ours.
"""

import argparse
import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache, partial
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

import tiers
from tiers.bench import timing
from tiers.core.operands.block_layout import aligned_zeros


class Layer(NamedTuple):
    data: NDArray[np.uint8]
    kind: gguf.GGMLQuantizationType
    ours: tiers.BlockQuantized


class Context(ctypes.Structure):
    _fields_ = (("bytes", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool))


class Ggml:
    """Calls of the library, by their names without `ggml_`. An int is a pointer or a size."""

    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.backend = self("backend_cpu_init")
        self.device = self("backend_get_device", self.backend)
        name = c_char_p(b"ggml_backend_dev_get_extra_bufts")
        extras = self("backend_reg_get_proc_address", self("backend_cpu_reg"), name)
        found = ctypes.CFUNCTYPE(POINTER(c_void_p), c_void_p)(extras)(self.device)
        # The kinds of buffer that repack a weight come first, as in llama.cpp.
        self.buffer_types = []
        while found[len(self.buffer_types)]:
            self.buffer_types.append(found[len(self.buffer_types)])
        self.buffer_types.append(self("backend_cpu_buffer_type"))
        self.context = self("init", Context(64 << 20, None, True))

    def __call__(self, name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        function = getattr(self.library, f"ggml_{name}")
        function.restype = returns
        return function(*(c_int64(x) if isinstance(x, int) else x for x in arguments))

    def place(self, tensor: int, x: NDArray[np.float32]) -> int:
        buffer = self("backend_cpu_buffer_from_ptr", x.ctypes.data, x.nbytes)
        self("backend_tensor_alloc", buffer, tensor, x.ctypes.data)
        return tensor

    def weight(self, layer: Layer) -> int:
        k, n = layer.ours.shape
        for buffer_type in self.buffer_types:
            weight = self("new_tensor_2d", self.context, int(layer.kind), k, n)
            buffer = self("backend_buft_alloc_buffer", buffer_type, layer.data.nbytes)
            self("backend_tensor_alloc", buffer, weight, self("backend_buffer_get_base", buffer))
            product = self("mul_mat", self.context, weight, self.floats(512, k))
            if self("backend_dev_supports_op", self.device, product, returns=c_bool):
                self("backend_tensor_set", weight, layer.data.ctypes.data, 0, layer.data.nbytes)
                return weight
            self("backend_buffer_free", buffer)
        raise ValueError(f"ggml cannot multiply by {layer.kind.name}")

    def floats(self, rows: int, columns: int) -> int:
        return self("new_tensor_2d", self.context, 0, columns, rows)

    def graph(self, products: list[tuple[Any, int, Any]]) -> Callable[[], int]:
        """Return a function that computes each (a, weight, out)."""
        graph = self("new_graph", self.context)
        for a, weight, out in products:
            product = self("mul_mat", self.context, weight, self.place(self.floats(*a.shape), a))
            self("build_forward_expand", graph, self.place(product, out))
        return partial(self, "backend_graph_compute", self.backend, graph, returns=c_int)


def read_layers(source: str, shape: str, megabytes: int) -> list[Layer]:
    if source in gguf.GGMLQuantizationType.__members__:
        kind, (k, n) = gguf.GGMLQuantizationType[source], map(int, shape.split("x"))
        size = gguf.quant_shape_to_byte_shape((n, k), kind)
        # Any two of these bytes are a float16 of a usual size, and any one such an exponent.
        data = np.random.default_rng(0).integers(100, 120, size, np.uint8)
        found = [(data, kind)] * (megabytes * 2**20 // data.nbytes + 1)
    else:
        tensors = {x.name: x for x in gguf.GGUFReader(source).tensors if x.data.ndim == 2}
        tensors.setdefault("output.weight", tensors.pop("token_embd.weight"))
        found = [(x.data, x.tensor_type) for x in tensors.values()]
    return [Layer(*x, tiers.BlockQuantized.from_gguf(*x).T) for x in found]


@cache
def array(role: str, *shape: int) -> NDArray[np.float32]:
    """Layers of one shape share their input and their result, which so stay in the cache."""
    x = aligned_zeros(shape, np.dtype(np.float32))
    return np.random.default_rng(0).standard_normal(dtype=x.dtype, out=x) if role == "a" else x


def multiply(products: list[tuple[Any, Any, Any]]) -> None:
    for a, w, out in products:
        tiers.gemm(a, w, out=out, compute="int8")


def race(ggml: Ggml, pairs: list[tuple[Any, int]], m: int, threads: int, rounds: int) -> Any:
    """Return its seconds and ours, for m rows by each (our weight, its weight)."""
    ends = [(array("a", m, w.shape[0]), array("out", m, w.shape[1])) for w, _ in pairs]
    ours, theirs = (
        [(a, pair[side], out) for (a, out), pair in zip(ends, pairs, strict=True)]
        for side in (0, 1)
    )
    ways = [ggml.graph(theirs), partial(multiply, ours)]
    ggml("backend_cpu_set_n_threads", ggml.backend, threads)
    with timing.at_most(threads):
        a, w, out = ours[0]
        ggml.graph(theirs[:1])()
        if not np.linalg.norm(tiers.gemm(a, w) - out) < 0.03 * np.linalg.norm(out):
            raise AssertionError("ggml's product differs from ours")
        effort = timing.Effort(rounds, longest_block_seconds=0.1, least_rounds=rounds)
        return timing.race(ways, effort, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library")
    parser.add_argument("sources", nargs="+", metavar="FILE_OR_KIND")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 256])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--shape", default="4096x4096", help="KxN")
    parser.add_argument("--megabytes", type=int, default=96, help="well above the last cache")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    ggml = Ggml(args.library)
    for source in args.sources:
        layers = read_layers(source, args.shape, args.megabytes)
        pairs = [(layer.ours, ggml.weight(layer)) for layer in layers]
        print(f"{source}\n  rows  threads  its ms  our ms    GB/s   GOP/s   ratio")
        for m in args.rows:
            # Many rows do not wait for memory, so one random layer is enough.
            some = pairs[:1] if m > 32 and layers[0].data is layers[-1].data else pairs
            size = sum(w.nbytes for w, _ in some) / 1e9
            work = sum(2 * m * w.shape[0] * w.shape[1] for w, _ in some) / 1e9
            for threads in args.threads:
                its, ours = race(ggml, some, m, threads, args.rounds)
                figures = 1e3 * its, 1e3 * ours, size / ours, work / ours, its / ours
                print(f"{m:6}{threads:9}" + "".join(f"{x:8.2f}" for x in figures), flush=True)


if __name__ == "__main__":
    main()
