"""One matrix product, `gemm`, from three Python loops up to SIMD kernels and the GPU."""

from functools import cache as _cache
from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

if _find_spec("tiers.core.call") is None:
    raise ImportError(
        f"the compiled parts of gemm-tiers are not built in {__path__[0]}. Run `python make.py "
        "build` in the checkout and use the Python in .venv, or, to use a copy that is installed, "
        "start Python in another folder."
    )

from tiers.core import hooks as _hooks

_hooks.package = _import_module(__name__)
_hooks.device_arrays = _cache(lambda: _import_module("tiers.gpu.arrays"))
_import_module("tiers.core.thread_limits")  # registers us with threadpoolctl

if _TYPE_CHECKING:
    from tiers.core.errors import UnsupportedError
    from tiers.core.operands.block_quantized import BlockQuantized
    from tiers.core.operands.quantized import Quantized, quantize
    from tiers.core.plan import Plan
    from tiers.core.rules import infer_dtype, infer_shape
    from tiers.dispatch import available, explain, gemm
    from tiers.interop.accelerate import accelerate
    from tiers.interop.cblas import cblas_gemm
    from tiers.interop.einsum import einsum
    from tiers.interop.matmul import matmul
    from tiers.interop.tensordot import dot, tensordot
    from tiers.packed.weights.prepacked import Prepacked, prepack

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

# Each name is imported at its first use, so that `gemm-tiers run` can start without NumPy.
_HOMES = {
    "core.errors": "UnsupportedError",
    "core.operands.block_quantized": "BlockQuantized",
    "core.operands.quantized": "Quantized quantize",
    "core.plan": "Plan",
    "core.rules": "infer_dtype infer_shape",
    "dispatch": "available explain gemm",
    "interop.accelerate": "accelerate load_ipython_extension unload_ipython_extension",
    "interop.cblas": "cblas_gemm",
    "interop.einsum": "einsum",
    "interop.matmul": "matmul",
    "interop.tensordot": "dot tensordot",
    "packed.weights.prepacked": "Prepacked prepack",
}


def __getattr__(name: str) -> _Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return globals().setdefault(name, getattr(_import_module(f"tiers.{home}"), name))
    if name.isalpha() and _find_spec(f"tiers.{name}"):
        return _import_module(f"tiers.{name}")
    raise AttributeError(f"module 'tiers' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
