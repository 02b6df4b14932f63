"""One matrix product, `gemm`, from three Python loops up to SIMD kernels and the GPU."""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from types import ModuleType as _ModuleType

if _find_spec("tiers.core.call") is None:
    raise ImportError(
        f"the compiled parts of gemm-tiers are not built in {__path__[0]}. Run `python make.py "
        "build` in the checkout and use the Python in .venv, or, to use a copy that is installed, "
        "start Python in another folder."
    )

_import_module("tiers.core.thread_limits")  # registers us with threadpoolctl

from tiers.core.errors import UnsupportedError
from tiers.core.operands import operators as _operators
from tiers.core.operands.block_quantized import BlockQuantized
from tiers.core.operands.quantized import Quantized, quantize
from tiers.core.plan import Plan
from tiers.core.rules import infer_dtype, infer_shape
from tiers.dispatch import available, explain, gemm
from tiers.dispatch.registry import NAMES as _TIERS
from tiers.interop.accelerate import accelerate
from tiers.interop.cblas import cblas_gemm
from tiers.interop.einsum import einsum
from tiers.interop.matmul import matmul
from tiers.interop.tensordot import dot, tensordot
from tiers.packed.weights.prepacked import Prepacked, prepack

_operators.package.gemm, _operators.package.matmul = gemm, matmul

__version__ = "0.1.0"
__all__ = [
    "BlockQuantized",
    "Plan",
    "Prepacked",
    "Quantized",
    "UnsupportedError",
    "accelerate",
    "available",
    "cblas_gemm",
    "dot",
    "einsum",
    "explain",
    "gemm",
    "infer_dtype",
    "infer_shape",
    "matmul",
    "prepack",
    "quantize",
    "tensordot",
]

_ON_FIRST_USE = (*_TIERS, "bench", "distributed", "layouts", "testing", "torch")


def __getattr__(name: str) -> _ModuleType:
    if name in _ON_FIRST_USE:
        return _import_module(f"tiers.{name}")
    raise AttributeError(f"module 'tiers' has no attribute {name!r}")
