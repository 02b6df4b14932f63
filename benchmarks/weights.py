"""Time products by narrow weights that no cache holds, beside NumPy and ONNX Runtime.

    python benchmarks/weights.py [--threads 1,2] [--tier packed:avx2] [--shapes 4096x4096]

Each entrant multiplies by enough copies of a (k, n) matrix to fill --megabytes, one after another,
as a model does with its layers. Entrants take turns, and each is judged by its best pass. A figure
is the peer's time over ours. It needs the `peers` extra.
"""

import argparse
import copy
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime

import tiers
from tiers.bench import timing
from tiers.bench.tables import columns
from tiers.core.rules import as_dtype

BLOCK = 32
ROWS = (1, 8, 128)
# MatMulNBits's accuracy_level, and the `compute` that permits the same.
LEVELS = {1: None, 4: "int8"}
# Takes a, and returns its product with each layer.
Way = Callable[[Any], list[Any]]


class Options(NamedTuple):
    tier: str
    megabytes: int
    rounds: int


def layers_of(w: Any, options: Options) -> list[Any]:
    return [copy.deepcopy(w) for _ in range(options.megabytes * 2**20 // w.nbytes + 1)]


def ours(layers: list[Any], options: Options, compute: Any = None) -> Way:
    return lambda a: [
        tiers.gemm(a, w, compute=compute, out_dtype="f4", tier=options.tier) for w in layers
    ]


def matmul_n_bits(arrays: list[Any], k: int, count: int, level: int, threads: int) -> Way:
    """One graph holds all the layers, so that the cost of calling it counts for nothing."""
    make = onnx.helper
    sizes = {"K": k, "N": len(arrays[0]), "block_size": BLOCK, "accuracy_level": level}
    nodes, constants = [], []
    for i in range(count):
        own = [np.roll(x, i) for x in arrays]  # It would keep one copy of equal layers.
        names = [f"b{i}", f"scales{i}"]
        nodes.append(
            make.make_node("MatMulNBits", ["a", *names], [f"y{i}"], domain="com.microsoft", **sizes)
        )
        constants += map(onnx.numpy_helper.from_array, own, names)
    names = ["a", *(node.output[0] for node in nodes)]
    a, *results = (make.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None) for x in names)
    opsets = [make.make_opsetid("", 21), make.make_opsetid("com.microsoft", 1)]
    graph = make.make_graph(nodes, "layers", [a], results, constants)
    model = make.make_model(graph, opset_imports=opsets, ir_version=10)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return lambda a: session.run(None, {"a": a})


def race(ways: list[Way], a: Any, tolerance: float, threads: int, options: Options) -> list[float]:
    """Return the seconds of one product for each. All must agree with the first."""
    effort = timing.Effort(options.rounds, longest_block_seconds=0.1, least_rounds=options.rounds)
    with timing.at_most(threads):
        results = [way(a) for way in ways]
        for first, *_ in results:
            assert np.linalg.norm(first - results[0][0]) <= tolerance * np.linalg.norm(
                results[0][0]
            )
        times = timing.race([partial(way, a) for way in ways], effort, threads)
    return [seconds / len(layers) for seconds, layers in zip(times, results, strict=True)]


def against_numpy(w: Any, counts: list[int], options: Options) -> None:
    formats = {
        "float16": tiers.prepack(w.astype(np.float16)),
        "bfloat16": tiers.prepack(w.astype(as_dtype("bfloat16"))),
        "int8, by column": tiers.prepack(tiers.quantize(w, "int8", axis=0)),
        "int8": tiers.quantize(w, "int8", axis=0, block=BLOCK),
        "int4": tiers.quantize(w, "int4", axis=0, block=BLOCK),
    }
    entrants, rows = [], [["one row, against NumPy's float32", "bytes a weight"]]
    for name, b in formats.items():
        layers = layers_of(b, options)
        for compute in LEVELS.values() if isinstance(b, tiers.BlockQuantized) else [None]:
            entrants.append(ours(layers, options, compute))
            rows.append([name + ', compute="int8"' * bool(compute), f"{b.nbytes / w.size:.3f}"])
    # NumPy is given both layouts, and its better one counts.
    for layers in (layers_of(w, options), layers_of(np.asfortranarray(w), options)):
        entrants.insert(0, lambda a, layers=layers: [a @ x for x in layers])
    for threads in counts:
        by_columns, by_rows, *times = race(entrants, activations(1, len(w)), 0.12, threads, options)
        peer = min(by_columns, by_rows)
        rows[0].append(f"threads={threads} ({w.nbytes / peer / 1e9:.0f} GB/s)")
        for row, seconds in zip(rows[1:], times, strict=True):
            row.append(f"{peer / seconds:.2f}")
    print(columns(rows), end="\n\n")


def against_onnxruntime(k: int, n: int, counts: list[int], options: Options) -> None:
    rng, blocks = np.random.default_rng(0), -(-k // BLOCK)
    codes = rng.integers(0, 256, (n, blocks, BLOCK // 2), np.uint8)
    arrays = [codes, rng.uniform(0.01, 0.02, (n, blocks)).astype(np.float32)]
    w = tiers.BlockQuantized.from_onnx(*arrays, k=k, block=BLOCK)
    layers = layers_of(w, options)
    rows = [["int4, against MatMulNBits", *(f"{m} rows" for m in ROWS), "geometric mean"]]
    for threads in counts:
        for level, compute in LEVELS.items():
            pair = [
                matmul_n_bits(arrays, k, len(layers), level, threads),
                ours(layers, options, compute),
            ]
            times = [race(pair, activations(m, k), 0.02, threads, options) for m in ROWS]
            ratios = [theirs / own for theirs, own in times]
            figures = [f"{x:.2f}" for x in (*ratios, statistics.geometric_mean(ratios))]
            rows.append([f"accuracy_level={level}, threads={threads}", *figures])
    print(columns(rows), end="\n\n")


def against_float32(w: Any, counts: list[int], options: Options) -> None:
    int4 = layers_of(tiers.quantize(w, "int4", axis=0), options)
    entrants = [ours(layers_of(tiers.prepack(w), options), options)]
    entrants += [ours(int4, options, compute) for compute in LEVELS.values()]
    rows = [["128 rows, against our prepacked float32", "int4", 'compute="int8"']]
    for threads in counts:
        peer, *times = race(entrants, activations(128, len(w)), 0.12, threads, options)
        rate = f"{2 * 128 * w.size / peer / 1e9:.0f} GFLOP/s"
        rows.append([f"threads={threads} ({rate})", *(f"{peer / x:.2f}" for x in times)])
    print(columns(rows), end="\n\n")


def activations(m: int, k: int) -> Any:
    return np.random.default_rng(1).standard_normal((m, k), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shapes", default="576x1536,4096x4096", help="KxN,...")
    parser.add_argument("--peers", default="numpy,onnxruntime,float32")
    parser.add_argument("--threads", default="1,2")
    parser.add_argument("--tier", default="auto")
    parser.add_argument("--megabytes", type=int, default=96, help="well above the last cache")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    options = Options(args.tier, args.megabytes, args.rounds)
    counts = [int(x) for x in args.threads.split(",")]
    for shape in args.shapes.split(","):
        k, n = map(int, shape.split("x"))
        print(f"k = {k}, n = {n}\n")
        w = np.random.default_rng(0).standard_normal((k, n), np.float32)
        if "numpy" in args.peers:
            against_numpy(w, counts, options)
        if "onnxruntime" in args.peers:
            against_onnxruntime(k, n, counts, options)
        if "float32" in args.peers:
            against_float32(w, counts, options)


if __name__ == "__main__":
    main()
