"""`gemm` as a custom operator: what it computes, and the shape and dtype that tracing sees."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

import tiers
from tiers.core.rules import DTYPE_NAMES, read_trans
from tiers.gpu import device as gpu
from tiers.torch import gradients
from tiers.torch.arrays import name_of

SCHEMA = (
    "(Tensor a, Tensor b, Tensor? c, Tensor? bias, *, Scalar alpha, Scalar beta, str trans_a, "
    "str trans_b, str? activation, ScalarType? out_dtype, str? compute, bool reproducible, "
    "int? threads, str tier) -> Tensor"
)
#: For each type of number, a dtype that loses none of its bits.
WIDEST = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | complex | None = None,
    *,
    alpha: complex = 1,
    beta: complex = 1,
    trans_a: bool | str = False,
    trans_b: bool | str = False,
    bias: Tensor | None = None,
    activation: str | None = None,
    out_dtype: torch.dtype | str | None = None,
    compute: str | None = None,
    reproducible: bool = False,
    threads: int | None = None,
    tier: str = "auto",
) -> Tensor:
    """Return ``activation(alpha * op(a) @ op(b) + beta * c + bias)`` as a tensor.

    It has gradients of any order for `a`, `b`, `c` and `bias`, and `torch.compile` traces it.
    On CUDA tensors it runs on torch's current stream.

    Parameters
    ----------
    a, b : Tensor
        Both on the CPU, or both on one GPU.
    out_dtype : torch.dtype or str, optional
        The result's dtype. It must be named if `a` and `b` differ.
    threads : int, optional
        The most threads to use. By default, ``torch.get_num_threads()``.
    c, alpha, beta, trans_a, trans_b, bias, activation, compute, reproducible, tier
        As in `tiers.gemm`.

    Examples
    --------
    >>> import torch, tiers.torch
    >>> w = torch.tensor([[1.0, -2.0]], requires_grad=True)
    >>> tiers.torch.gemm(torch.ones(3, 1), w, activation="relu").sum().backward()
    >>> w.grad
    tensor([[3., 0.]])
    """
    # torch.compile traces this function, so on usual arguments it calls no compiled code.
    _check_tensor(a, "a")
    _check_tensor(b, "b")
    if isinstance(c, (int, float, complex, np.generic)):
        number = _number(c, "c")
        c = torch.full((), number, dtype=WIDEST[type(number)], device=a.device)
    for name, x in ("c", c), ("bias", bias):
        if x is not None:
            _check_tensor(x, name)
    return operator(
        a,
        b,
        c,
        bias,
        alpha=_number(alpha, "alpha"),
        beta=_number(beta, "beta"),
        trans_a=_letter(trans_a, "trans_a"),
        trans_b=_letter(trans_b, "trans_b"),
        activation=activation,
        out_dtype=_torch_dtype(out_dtype),
        compute=compute,
        reproducible=reproducible,
        threads=threads,
        tier=tier,
    )


def _check_tensor(x: Any, name: str) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(x).__name__}. See tiers.gemm.")
    if unpack_dual(x).tangent is not None:  # torch would take the result's tangent to be 0.
        raise NotImplementedError(f"{name} has a tangent, but gemm has no forward-mode gradients.")


def _number(x: Any, name: str) -> Any:
    x = x.item() if isinstance(x, np.generic) else x
    if not isinstance(x, (int, float, complex, torch.SymInt, torch.SymFloat)):
        raise TypeError(f"{name} must be a number, not {type(x).__name__}.")
    return x


def _letter(flag: bool | str, name: str) -> str:
    if isinstance(flag, bool):
        return "T" if flag else "N"
    return flag.upper() if isinstance(flag, str) else "NTC"[read_trans(flag, name)]


def _torch_dtype(spec: Any) -> torch.dtype | None:
    if spec is None or isinstance(spec, torch.dtype):
        return spec
    if not (isinstance(spec, str) and spec in DTYPE_NAMES):
        spec = tiers.infer_dtype("bool", "bool", spec).name  # It refuses what gemm would.
    return getattr(torch, spec)


@torch.library.custom_op("tiers::gemm", mutates_args=(), schema=SCHEMA)
def operator(a: Tensor, b: Tensor, c: Tensor | None, bias: Tensor | None, **options: Any) -> Tensor:
    out = empty_result(a, b, c, bias, **options)
    del options["out_dtype"]
    if options["threads"] is None:
        options["threads"] = torch.get_num_threads()
    c, bias = (None if x is None else x.detach() for x in (c, bias))
    with _current_stream(out.device) if out.is_cuda else nullcontext():
        tiers.gemm(a.detach(), b.detach(), c, bias=bias, out=out, **options)
    return out


@contextmanager
def _current_stream(device: torch.device) -> Iterator[None]:
    """Our GPU tiers run on CuPy's current stream, so make that torch's."""
    if why := gpu.missing(compiles=False):
        raise tiers.UnsupportedError(f"gemm cannot run on {device}: {why}.")
    cuda = gpu.cupy().cuda
    with cuda.Device(device.index), cuda.Stream.from_external(torch.cuda.current_stream(device)):
        yield


def empty_result(
    a: Tensor, b: Tensor, c: Tensor | None, bias: Tensor | None, **options: Any
) -> Tensor:
    """Allocate the result. On the fake tensors of tracing, this is the whole operator."""
    for name, x in ("b", b), ("c", c), ("bias", bias):
        if x is not None and x.device != a.device:
            raise ValueError(f"a is on {a.device} but {name} is on {x.device}. Move one of them.")
    trans_a, trans_b, wanted = options["trans_a"], options["trans_b"], options["out_dtype"]
    dtype = tiers.infer_dtype(name_of(a.dtype), name_of(b.dtype), wanted and name_of(wanted))
    # A size that tracing keeps symbolic is unknown to `infer_shape`, and is then filled in.
    known = ([size if isinstance(size, int) else -1 for size in x.shape] for x in (a, b))
    shape = tiers.infer_shape(*known, trans_a=trans_a, trans_b=trans_b)
    if -1 in shape:
        rows = [a.shape[-2 if trans_a == "N" else -1]] if a.ndim > 1 else []
        cols = [b.shape[-1 if trans_b == "N" else -2]] if b.ndim > 1 else []
        shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *rows, *cols)
    return torch.empty(shape, dtype=getattr(torch, dtype.name), device=a.device)


operator.register_fake(empty_result)
operator.register_autograd(gradients.backward, setup_context=gradients.save)
