"""Stand-ins for torch's CPU kernels in float16 and bfloat16, where it has only slow ones.

torch's dispatcher lets us register a kernel over its own. Autograd, autocast and `vmap` lie above
that level, and `@`, `linear` and `einsum` end in the operators of `PRODUCTS`, so they all follow.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from time import time_ns
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame
from torch.utils._pytree import tree_map_only

from tiers.dispatch import gemm
from tiers.torch.arrays import to_array

#: It is told of each product: the operator, its operands, and the `time_ns` at which it began.
Record = Callable[[str, tuple[Any, ...], int], None]
#: The ranks of each operator's two factors, which are its last arguments.
PRODUCTS = {
    **dict.fromkeys(["mm", "mm.out", "addmm", "addmm.out", "addmm_", "_addmm_activation"], (2, 2)),
    **dict.fromkeys(["bmm", "bmm.out", "baddbmm", "baddbmm.out", "baddbmm_"], (3, 3)),
    **dict.fromkeys(["addmv", "addmv.out", "addmv_"], (2, 1)),
}
#: These multiply inside their kernels, out of our reach. They are given float32 instead.
WIDENED = [
    "addbmm",
    "convolution",
    "convolution_backward",
    "_scaled_dot_product_flash_attention_for_cpu_backward",
]
#: With fewer multiplications than this, torch is done before we have started.
LEAST_WORK = 2**15

_lock = threading.Lock()
_open_blocks = 0
_registration = ExitStack()
_kernels: list[Any] = []  # Ours outlive their registration, as another thread may be in one.


def slow_dtypes() -> list[torch.dtype]:
    """Return the 16-bit dtypes for which oneDNN, torch's fast library, has no kernel here."""
    checks = {
        torch.float16: "_is_mkldnn_fp16_supported",
        torch.bfloat16: "_is_mkldnn_bf16_supported",
    }
    built = torch.backends.mkldnn.is_available()
    return [x for x, check in checks.items() if not (built and getattr(torch.ops.mkldnn, check)())]


def open_block(record: Record) -> None:
    """Take torch's products in `slow_dtypes`, in every thread, until each block is closed."""
    global _open_blocks
    with _lock:
        if not _open_blocks and (dtypes := slow_dtypes()):
            _register(dtypes, record)
        _open_blocks += 1


def close_block() -> None:
    global _open_blocks
    with _lock:
        _open_blocks -= 1
        if not _open_blocks:
            _registration.close()


def _register(dtypes: list[torch.dtype], record: Record) -> None:
    library = _registration.enter_context(torch.library._scoped_library("aten", "IMPL"))
    _kernels.clear()
    with warnings.catch_warnings(action="ignore"):  # torch warns that a kernel is overridden.
        for name in *PRODUCTS, *WIDENED:
            find = partial(torch.library.get_kernel, f"aten::{name}", "CPU")
            ours = partial(_multiply, name, record) if name in PRODUCTS else _widen
            library.impl(name, partial(ours, dtypes, find().call_boxed), "CPU", with_keyset=True)
            _kernels.append(find())


def _multiply(
    name: str, record: Record, dtypes: Any, theirs: Any, keys: Any, /, *args: Tensor, **options: Any
) -> Tensor:
    a, b = args[-2:]
    if a.dtype in dtypes and not _is_quick(a, b):
        with suppress(TypeError, ValueError):  # torch refuses a wrong call in its own words.
            return _ours(name, record, args, options)
    return theirs(keys, *args, **options)


def _is_quick(a: Tensor, b: Tensor) -> bool:
    """torch is quick on tiny products, and on one vector's dot products with contiguous rows."""
    columns = b.shape[-1] if b.ndim > 1 else 1
    dots = a.stride()[1:] == b.stride()[:1] == (1,) and 1 in (a.shape[0], columns)
    return dots or a.numel() * columns < LEAST_WORK


def _ours(name: str, record: Record, args: tuple[Tensor, ...], options: dict[str, Any]) -> Tensor:
    """Compute ``beta * c + alpha * a @ b``, or raise where torch would do anything else."""
    *c, a, b = args
    shape = (*a.shape[:-1], *b.shape[a.ndim - 1 :])
    target = c[0] if name.endswith("_") else options.get("out")
    if not (
        ((a.ndim, b.ndim), a.shape[:-2]) == (PRODUCTS[name], b.shape[:-2])
        and all(x is None or (x.dtype is a.dtype and x.is_cpu) for x in (*c, b, target))
        and (target is None or target.shape == shape or not target.numel())
        and options.get("alpha", 1)  # Where it is 0, torch still passes on a NaN in a or b.
    ):
        raise ValueError
    activation = "gelu" if options.get("use_gelu") else "relu"
    start, result, arrays = time_ns(), a.new_empty(shape), tuple(map(to_array, (a, b, *c)))
    gemm(
        *arrays,
        alpha=options.get("alpha", 1),
        beta=options.get("beta", 1),
        activation=activation if name == "_addmm_activation" else None,
        out=to_array(result),
        threads=torch.get_num_threads(),
    )
    record(f"torch.{name.removesuffix('.out')}", arrays[:2], start)
    return result if target is None else target.resize_(shape).copy_(result)


def _widen(dtypes: list[torch.dtype], theirs: Any, keys: Any, /, *args: Any, **options: Any) -> Any:
    dtype = args[0].dtype
    if dtype not in dtypes or any(x.dtype is not dtype for x in args[:3] if isinstance(x, Tensor)):
        return theirs(keys, *args, **options)
    args, options = tree_map_only(Tensor, Tensor.float, (args, options))
    return tree_map_only(Tensor, lambda x: x.to(dtype), theirs(keys, *args, **options))


# Where torch.compile leaves a function to Python, it tries to compile whatever that calls. This
# keeps it out of our kernels, as `torch.compiler.disable` would, but at no cost to a call.
_skip = eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP)
eval_frame.set_code_exec_strategy(_multiply.__code__, _skip)
eval_frame.set_code_exec_strategy(_widen.__code__, _skip)
