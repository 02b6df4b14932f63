"""Other libraries, each called the way its own users would call it."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from tiers.bench.cases import Array, Operands
from tiers.bench.device import BareCall
from tiers.bench.timing import Call
from tiers.core.errors import UnsupportedError

#: The peers of the suite, and the packages that each needs.
PACKAGES = {"numpy": ["numpy"], "torch": ["torch"], "onnxruntime": ["onnxruntime", "onnx"]}


def missing(peer: str) -> str | None:
    """Say why a peer cannot run here."""
    absent = [package for package in PACKAGES[peer] if find_spec(package) is None]
    return f"it needs `pip install {' '.join(absent)}`" if absent else None


def load(peer: str) -> Any:
    """Import a peer, or raise an `UnsupportedError`."""
    if why := missing(peer):
        raise UnsupportedError(why)
    return import_module(peer)


def _numpy(operands: Operands, threads: int) -> Call:
    a, b, out_dtype, bias = operands
    if bias is not None:
        return Call(lambda: np.maximum(a @ b + bias, 0))
    if out_dtype != a.dtype:
        return Call(partial(np.matmul, a, b, dtype=out_dtype))
    # NumPy answers bfloat16 in float32.
    return Call(partial(np.matmul, a, b), lambda result: result.astype(out_dtype, copy=False))


def _torch(operands: Operands, threads: int) -> Call:
    torch, out_dtype = load("torch"), operands.out_dtype
    if out_dtype.kind == "u" and out_dtype.itemsize > 1:
        raise UnsupportedError(f"torch does not multiply {out_dtype}")
    a, b, to_array = to_torch(operands.a), to_torch(operands.b), partial(from_torch, out_dtype)
    if operands.bias is not None:
        bias = to_torch(operands.bias)
        return Call(lambda: torch.addmm(bias, a, b).relu_(), to_array)
    if out_dtype != operands.a.dtype:
        wide = getattr(torch, out_dtype.name)
        return Call(lambda: a.to(wide) @ b.to(wide), to_array)
    return Call(partial(torch.matmul, a, b), to_array)


def to_torch(x: Array) -> Any:
    """Return a tensor that shares `x`. bfloat16 can pass to and from torch only as plain bits."""
    torch = load("torch")
    bits = torch.from_numpy(x.view(np.int16) if x.dtype.name == "bfloat16" else x)
    return bits.view(getattr(torch, x.dtype.name))


def from_torch(dtype: np.dtype[Any], x: Any) -> Any:
    """Return the array of `dtype` that a tensor holds."""
    bits = x.view(load("torch").int16) if dtype.name == "bfloat16" else x
    return bits.cpu().numpy().view(dtype)


def _onnxruntime(operands: Operands, threads: int) -> Call:
    runtime = load("onnxruntime")
    model, feeds = _onnx_model(operands)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    try:
        session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common base.
        raise UnsupportedError(f"onnxruntime does not multiply {operands.a.dtype}") from error
    return Call(partial(session.run, ["result"], feeds), lambda outputs: outputs[0])


def _onnx_model(operands: Operands) -> tuple[bytes, dict[str, Array]]:
    """Return a graph of the product, and its inputs. A layer's constants go into the graph."""
    onnx = import_module("onnx")
    helper, (a, b, out_dtype, bias) = onnx.helper, operands
    nodes, feeds, constants = [], {}, {}
    for name, x in ({"a": a, "b": b} if bias is None else {"a": a}).items():
        if x.mT.flags.c_contiguous and not x.flags.c_contiguous:
            # The runtime folds a Transpose into the product, but would copy a transposed view.
            order = [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
            nodes.append(helper.make_node("Transpose", [f"{name}T"], [name], perm=order))
            name, x = f"{name}T", x.mT
        feeds[name] = x
    if bias is None:
        product = "MatMul" if out_dtype == a.dtype else "MatMulInteger"
        nodes.append(helper.make_node(product, ["a", "b"], ["result"]))
    else:
        constants = {"b": b, "bias": bias}
        nodes.append(helper.make_node("Gemm", ["a", "b", "bias"], ["sums"]))
        nodes.append(helper.make_node("Relu", ["sums"], ["result"]))

    def declare(name: str, dtype: np.dtype[Any], shape: tuple[int, ...] | None) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    graph = helper.make_graph(
        nodes,
        "product",
        [declare(name, x.dtype, x.shape) for name, x in feeds.items()],
        [declare("result", out_dtype, None)],
        [onnx.numpy_helper.from_array(x, name) for name, x in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString(), feeds


BINDERS: dict[str, Callable[[Operands, int], Call]] = {
    "numpy": _numpy,
    "torch": _torch,
    "onnxruntime": _onnxruntime,
    "bare-cublas": BareCall,
}
