"""The groups of ``gemm-tiers gpu``: whole calls on arrays that are on the GPU already."""

from functools import partial
from typing import Any

import numpy as np

from tiers.bench import peers
from tiers.bench.cases import Array, Case, Operands
from tiers.bench.device import QueuedCall, upload
from tiers.bench.subjects import Subject, gemm_options
from tiers.bench.suite import Group, shapes, squares
from tiers.bench.timing import Call, Effort
from tiers.core.activations import activate
from tiers.core.errors import UnsupportedError
from tiers.dispatch import explain, gemm
from tiers.gpu import device
from tiers.testing.reference import finfo

# Many short turns, so that the GPU's power limit slows every subject alike.
EFFORT = Effort(rounds=7, block_seconds=0.01, longest_block_seconds=0.03, budget_seconds=2)
#: A layer has this in place of relu. It is the GELU that torch fuses on a GPU.
ACTIVATION = "gelu_tanh"


def _tier(name: str, operands: Operands, threads: int) -> Call:
    a, b, options = upload(operands.a), upload(operands.b), gemm_options(name, operands)
    if operands.bias is not None:
        options.update(bias=upload(operands.bias), activation=ACTIVATION)
    call = QueuedCall(partial(gemm, a, b, **options), lambda result: result.get())
    call.tier = explain(a, b, **options).tier
    return call


def _cupy(operands: Operands, threads: int) -> Call:
    product = partial(device.cupy().matmul, upload(operands.a), upload(operands.b))
    return QueuedCall(product, lambda result: result.get())


def _torch(operands: Operands, threads: int) -> Call:
    torch = peers.load("torch")
    if not torch.cuda.is_available():
        raise UnsupportedError("this build of torch finds no GPU")
    a, b = (peers.to_torch(x).to("cuda") for x in (operands.a, operands.b))
    product = partial(torch._int_mm if a.dtype == torch.int8 else torch.matmul, a, b)
    if operands.bias is not None:
        bias = peers.to_torch(operands.bias).to("cuda")
        product = partial(torch._addmm_activation, bias, a, b, use_gelu=True)
    return QueuedCall(product, partial(peers.from_torch, operands.out_dtype))


def fault(operands: Operands, result: Array) -> str | None:
    """Compare 32 rows with float64, since the host would need minutes for all of them.

    The bound is on the norm of the error, and allows for torch, which may round partial sums.
    """
    a, b, out_dtype, bias = operands
    rows = np.unique(np.linspace(0, a.shape[-2] - 1, 32).astype(int))
    expected = a[..., rows, :].astype(float) @ b.astype(float)
    if bias is not None:
        expected = activate(expected + bias.astype(float), ACTIVATION)
    error = np.linalg.norm(result[..., rows, :].astype(float) - expected) / np.linalg.norm(expected)
    limit = 0.0
    if out_dtype.kind != "i":
        sums = np.finfo(np.float64 if out_dtype.itemsize == 8 else np.float32)
        limit = 2 * float(finfo(out_dtype).eps) + float(sums.eps) * a.shape[-1] ** 0.5
    return None if error <= limit else f"its relative error is {error:.1e}, over {limit:.1e}"


def _subject(name: str) -> Subject:
    peer = {"torch": _torch, "cupy": _cupy}.get(name)
    role, bind = ("peer", peer) if peer else ("tier", partial(_tier, name))
    return Subject(name, role, bind, threaded=False, device="gpu", check=fault)


def group(about: str, *cases: Case, peer: str = "torch") -> Group:
    """Return a group that compares each GPU tier, and auto, with `peer`."""
    return Group(about, cases, ("auto", "cublas", "cuda"), [(peer,)], EFFORT, subject=_subject)


def _in(dtypes: str, *sizes: tuple[int, int, int], **details: Any) -> list[Case]:
    return [case for dtype in dtypes.split() for case in shapes(*sizes, dtype=dtype, **details)]


GROUPS = {
    "squares": group(
        "squares",
        *squares(256, 1024, 2048, 4096, 8192, dtype="bfloat16"),
        *squares(4096, dtype="float16"),
        *squares(1024, 4095, 4096),
        *squares(4096, dtype="float64"),
        *squares(4096, dtype="int8", out_dtype="int32", layouts=("N", "T")),
    ),
    "layers": group(
        f"{ACTIVATION}(x @ w + bias)",
        *_in("bfloat16", (8192, 3072, 768), (128, 4096, 4096), (8, 3072, 768), layer=True),
    ),
    "thin": group(
        "a few rows, or one column",
        *_in("bfloat16 float32", (1, 4096, 4096), (16, 14336, 4096), (8192, 1, 4096)),
    ),
    "long": group(
        "a small result of long sums",
        *_in("bfloat16 float32", (64, 64, 262_144), (128, 4096, 14_336)),
    ),
    "tiny": group(
        "stacks of small matrices",
        Case.of(4, 4, 4, (100_000,)),
        Case.of(16, 16, 16, (10_000,), dtype="bfloat16"),
        Case.of(128, 128, 64, (96,), dtype="bfloat16", layouts=("N", "T")),
    ),
    "call": group("a product whose time is the host's", *squares(16), peer="cupy"),
}
