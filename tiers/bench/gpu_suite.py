"""The GPU suite: whole calls on arrays that are on the GPU already, beside torch."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from tiers.bench import peers, tables
from tiers.bench.cases import Array, Case, Operands
from tiers.bench.device import QueuedCall, upload
from tiers.bench.records import Ratio, Record, grouped
from tiers.bench.subjects import Subject
from tiers.bench.suite import shapes, squares
from tiers.bench.timing import Call, Effort
from tiers.bench.trials import Trial, run_trials
from tiers.core.activations import activate
from tiers.core.errors import UnsupportedError
from tiers.dispatch import explain, gemm
from tiers.testing.reference import finfo

TIERS = ("auto", "cublas", "cuda")
# Many short turns, so that the GPU's power limit slows every subject alike.
EFFORT = Effort(rounds=7, block_seconds=0.01, longest_block_seconds=0.03, budget_seconds=2)


class GpuGroup(NamedTuple):
    """Cases of one kind, and with whom ours are compared."""

    about: str
    cases: Sequence[Case]
    peer: str = "torch"
    #: That of the cases that are layers.
    activation: str = "relu"


def _in(dtypes: str, *sizes: tuple[int, int, int], **details: Any) -> list[Case]:
    return [case for dtype in dtypes.split() for case in shapes(*sizes, dtype=dtype, **details)]


GROUPS = {
    "squares": GpuGroup(
        "squares",
        [
            *squares(256, 1024, 2048, 4096, 8192, dtype="bfloat16"),
            *squares(4096, dtype="float16"),
            *squares(1024, 4095, 4096),
            *squares(4096, dtype="float64"),
            *squares(4096, dtype="int8", out_dtype="int32", layouts=("N", "T")),
        ],
    ),
    "layers": GpuGroup(
        "gelu_tanh(x @ w + bias)",
        _in("bfloat16", (8192, 3072, 768), (128, 4096, 4096), (8, 3072, 768), layer=True),
        activation="gelu_tanh",
    ),
    "thin": GpuGroup(
        "a few rows, or one column",
        _in("bfloat16 float32", (1, 4096, 4096), (16, 14336, 4096), (8192, 1, 4096)),
    ),
    "long": GpuGroup(
        "a small result of long sums",
        _in("bfloat16 float32", (64, 64, 262_144), (128, 4096, 14_336)),
    ),
    "tiny": GpuGroup(
        "stacks of small matrices",
        [
            Case.of(4, 4, 4, (100_000,)),
            Case.of(16, 16, 16, (10_000,), dtype="bfloat16"),
            Case.of(128, 128, 64, (96,), dtype="bfloat16", layouts=("N", "T")),
        ],
    ),
    "call": GpuGroup("a product whose time is the host's", squares(16), peer="cupy"),
}


def _bind_tier(name: str, activation: str, operands: Operands, threads: int) -> Call:
    a, b, out_dtype, bias = operands
    options: dict[str, Any] = {"tier": name}
    if out_dtype != a.dtype:
        options["out_dtype"] = out_dtype
    if bias is not None:
        options.update(bias=upload(bias), activation=activation)
    x, y = upload(a), upload(b)
    call = QueuedCall(partial(gemm, x, y, **options), lambda result: result.get())
    call.tier = explain(x, y, **options).tier
    return call


def _bind_cupy(activation: str, operands: Operands, threads: int) -> Call:
    product = partial(import_module("cupy").matmul, upload(operands.a), upload(operands.b))
    return QueuedCall(product, lambda result: result.get())


def _bind_torch(activation: str, operands: Operands, threads: int) -> Call:
    if why := peers.missing("torch"):
        raise UnsupportedError(why)
    torch = import_module("torch")
    if not torch.cuda.is_available():
        raise UnsupportedError("this build of torch finds no GPU")

    # bfloat16 can pass between the two libraries only as plain bits.
    def tensor(x: Array) -> Any:
        bits = torch.from_numpy(x.view(f"i{x.itemsize}"))
        return bits.to("cuda").view(getattr(torch, x.dtype.name))

    def array(x: Any) -> Any:
        return x.contiguous().view(torch.uint8).cpu().numpy().view(operands.out_dtype)

    a, b = tensor(operands.a), tensor(operands.b)
    call: Callable[[], Any] = partial(
        torch._int_mm if a.dtype == torch.int8 else torch.matmul, a, b
    )
    if operands.bias is not None:  # On a GPU its GELU is the tanh form.
        bias, gelu = tensor(operands.bias), activation == "gelu_tanh"
        call = partial(torch._addmm_activation, bias, a, b, use_gelu=gelu)
    return QueuedCall(call, array)


class GpuTrial(Trial):
    """It checks some rows of the result, since the host would need minutes for all of them."""

    activation = "relu"

    def start(self, effort: Effort) -> None:
        operands = self.probes.operands
        with self._noting_errors():
            self.call = self.subject.bind(operands, self.threads)
            result, self.seconds = self.call.first()
            if why := fault(operands, self.activation, result):
                self.stop("wrong", why)


def fault(operands: Operands, activation: str, result: Array) -> str | None:
    """Compare up to 32 rows, the first and the last among them, with float64.

    The bound is on the norm of the error, and allows for torch, which may round partial sums.
    """
    a, b, out_dtype, bias = operands
    rows = np.unique(np.linspace(0, a.shape[-2] - 1, 32).astype(int))
    expected = a[..., rows, :].astype(float) @ b.astype(float)
    if bias is not None:
        expected = activate(expected + bias.astype(float), activation)
    error = np.linalg.norm(result[..., rows, :].astype(float) - expected) / np.linalg.norm(expected)
    limit = 0.0
    if out_dtype.kind != "i":
        sums = np.finfo(np.float64 if out_dtype.itemsize == 8 else np.float32)
        limit = 2 * float(finfo(out_dtype).eps) + float(sums.eps) * a.shape[-1] ** 0.5
    return None if error <= limit else f"its relative error is {error:.1e}, over {limit:.1e}"


def run_case(name: str, group: GpuGroup, case: Case) -> list[Record]:
    """Time the tiers and the group's peer, which comes last, on one case."""
    binders = {tier: partial(_bind_tier, tier, group.activation) for tier in TIERS}
    peer = _bind_torch if group.peer == "torch" else _bind_cupy
    binders[group.peer] = partial(peer, group.activation)
    trials = []
    for who, bind in binders.items():
        role = "tier" if who in TIERS else "peer"
        trials.append(GpuTrial(Subject(who, role, bind, False, "gpu"), case, 1))
        trials[-1].activation = group.activation
    run_trials(trials, EFFORT)
    return [trial.record(name) for trial in trials]


def _rows(records: Sequence[Record]) -> list[list[Record]]:
    return list(grouped(records, lambda r: (r.group, r.case, r.dtype)).values())


def table(name: str, group: GpuGroup, records: Sequence[Record]) -> str:
    """Return the peer's time on each case, and each tier's speed over the peer's."""
    lines = [["case", group.peer, *TIERS]]
    for *ours, peer in _rows(records):

        def cell(r: Record, peer: Record = peer) -> str:
            if not r.ok:
                return r.status
            return (
                str(Ratio.of(r, peer)) if peer.ok and r is not peer else tables.duration(r.seconds)
            )

        lines.append([tables.title(peer), cell(peer), *map(cell, ours)])
    notes = dict.fromkeys(f"  {r.subject}: {tables.plain(r.note)}" for r in records if not r.ok)
    return "\n".join([f"{name}: {group.about}", tables.columns(lines), *notes])


def overall(records: Sequence[Record]) -> str:
    """Return each tier's geometric mean and worst case against torch."""
    lines = [["against torch", "cases", "geometric mean", "worst", "at"]]
    rows = [row for row in _rows(records) if row[-1].subject == "torch" and row[-1].ok]
    for nth, tier in enumerate(TIERS):
        ratios = [(Ratio.of(x[nth], x[-1]).best, tables.title(x[nth])) for x in rows if x[nth].ok]
        if ratios:
            mean, (worst, case) = geometric_mean(ratio for ratio, _ in ratios), min(ratios)
            lines.append([tier, str(len(ratios)), f"{mean:.2f}", f"{worst:.2f}", case])
    return tables.columns(lines) if len(lines) > 1 else "There is no ratio to torch."
