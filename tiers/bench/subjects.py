"""What is timed: a tier, another library, or anyone's function."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tiers.bench import device, peers, varied
from tiers.bench.cases import Array, Operands
from tiers.bench.timing import Call
from tiers.dispatch import explain, gemm, registry
from tiers.packed.weights.prepacked import prepack
from tiers.testing.functions import Function

GPU_NAMES = ("cublas", "cuda", "bare-cublas")
ONE_THREAD_NAMES = ("naive", "blocked", "cudasim", *GPU_NAMES)


class Subject(NamedTuple):
    """A name, and the way to make a `Call` from operands and a thread count."""

    name: str
    role: str
    bind: Callable[[Operands, int], Call]
    threaded: bool = True
    device: str = "cpu"
    #: What it does to the operands beforehand, off the clock.
    convert: Callable[[Operands], Operands] = lambda operands: operands
    #: Says what is wrong with a result, in place of the usual verification and the probes.
    check: Callable[[Operands, Array], str | None] | None = None


def subject(what: str | Callable[..., Any], name: str | None = None) -> Subject:
    """Return the subject that a tier's name, a peer's name or a function stands for."""
    if callable(what):
        own = Function.of(what)
        place = "gpu" if own.device == "gpu" else "cpu"  # The simulator counts as one CPU thread.
        threaded = own.device == "cpu"
        return Subject(name or own.name, "function", partial(varied.bind, own), threaded, place)
    if not isinstance(what, str):
        raise TypeError(f"a subject is a tier's name or a function(a, b), not {what!r}.")
    tier = what.partition(":")[0]
    if what in peers.BINDERS:
        role, bind = "peer", peers.BINDERS[what]
    elif what == "auto" or what in registry.NAMES or what in variants(tier):
        role, bind = "tier", partial(_bind_tier, what)
    else:
        choices = variants(tier) or ["auto", *registry.NAMES, *peers.BINDERS]
        raise ValueError(f"unknown tier {what!r}. Choose from {', '.join(choices)}.")
    place = "gpu" if tier in GPU_NAMES else "cpu"
    return Subject(name or what, role, bind, tier not in ONE_THREAD_NAMES, place)


def variants(tier: str) -> list[str]:
    """Return the full names of a tier, whether or not they run here."""
    if tier not in registry.NAMES:
        return []
    return [f"{tier}:{variant}" for variant in registry.load(tier).VARIANTS] or [tier]


def ladder() -> list[str]:
    """Return every step that runs here, and NumPy. The simulator is too slow to be among them."""
    return [*(name for name in registry.available() if not name.startswith("cudasim")), "numpy"]


def gemm_options(name: str, operands: Operands) -> dict[str, Any]:
    """Return only the keywords that a user would need, since each adds to a tiny product's time."""
    options: dict[str, Any] = {} if name == "auto" else {"tier": name}
    if operands.out_dtype != operands.a.dtype:
        options["out_dtype"] = operands.out_dtype
    if operands.bias is not None:
        options.update(bias=operands.bias, activation="relu")
    return options


def _bind_tier(name: str, operands: Operands, threads: int) -> Call:
    tier, options = name.partition(":")[0], gemm_options(name, operands)
    prepacks = operands.bias is not None and tier in ("auto", "packed")
    right: Any = prepack(operands.b) if prepacks else operands.b
    plan = explain(operands.a, right, threads=threads, **options)
    if tier in GPU_NAMES:
        call: Call = device.DeviceCall(
            operands, lambda a, b, out, **bias: partial(gemm, a, b, out=out, **options | bias)
        )
    else:
        call = Call(partial(gemm, operands.a, right, **options))
    call.tier = plan.tier
    return call
