"""`run`: some subjects on some shapes."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

from tiers.bench.cases import Case
from tiers.bench.records import Record
from tiers.bench.subjects import Subject, subject
from tiers.bench.timing import Effort
from tiers.bench.trials import measure
from tiers.core.parallel.threads import default_threads
from tiers.testing.cases import dtype_name

MAX_SECONDS = 2.0
MAX_THREADS = 1024
#: The name of a tier or of a peer, or a function.
NameOrFunction = str | Callable[..., Any]


def run(
    subjects: Iterable[NameOrFunction] | Mapping[str, NameOrFunction],
    shapes: Iterable[int | Sequence[int]],
    *,
    dtype: DTypeLike = "float32",
    threads: int | Iterable[int] | None = None,
    max_seconds: float = MAX_SECONDS,
) -> list[Record]:
    """Verify each subject's product on each shape, then time it.

    Parameters
    ----------
    subjects : list of str or function, or a dict of them by label
        Tiers, such as ``"blocked:ikj"`` or ``"auto"``; the peers ``"numpy"``, ``"torch"`` and
        ``"onnxruntime"``; any ``function(a, b)`` that returns the product, as an array or as lists;
        and any ``function(a, b, c)`` that writes it into a `c` of zeros.
    shapes : list of (m, n, k) or int
        An (m, k) matrix times a (k, n) matrix. One number stands for a square.
    dtype : dtype-like
        The dtype of the operands, which are random, and of the result.
    threads : int or list of int, optional
        The most threads to use, for every library. By default, as many as `gemm` would.
    max_seconds : float
        About the longest to spend on one measurement. A subject is first tried on corners of
        the operands, and skipped if they show that one call would take longer. With
        ``math.inf`` it sees only the shapes that are asked for.

    Returns
    -------
    list of Record
        One for each shape, thread count and subject. A subject that was skipped, or refused,
        raised or gave a wrong result, has a record too, whose `status` and `note` say so.

    Raises
    ------
    ValueError, TypeError
        For an unknown tier or dtype, or a size that is not a positive whole number.
    MemoryError
        For a shape that cannot fit in memory. Nothing has been timed by then.

    Examples
    --------
    >>> from tiers import bench
    >>> def transposed(a, b):
    ...     return (a @ b).T
    >>> for record in bench.run(["blocked", transposed], [(20, 20, 30)], threads=1):
    ...     print(record.subject, record.status, record.gflops > 0)
    blocked ok True
    transposed wrong False
    """
    contenders = named(subjects)
    cases = cases_of(shapes, dtype)
    counts, effort = thread_counts(threads), effort_within(max_seconds)
    return [r for case in cases for r in measure(case, contenders, counts, effort)]


def named(subjects: Iterable[NameOrFunction] | Mapping[str, NameOrFunction]) -> list[Subject]:
    """Give each subject a name of its own, as two lambdas would not have."""
    if isinstance(subjects, Mapping):
        return [subject(what, str(label)) for label, what in subjects.items()]
    found: dict[str, Subject] = {}
    for what in [subjects] if isinstance(subjects, str) or callable(subjects) else subjects:
        one = subject(what)
        name = f"{one.name} #{len(found) + 1}" if one.name in found else one.name
        found[name] = one._replace(name=name)
    return list(found.values())


def cases_of(shapes: Iterable[int | Sequence[int]], dtype: DTypeLike) -> list[Case]:
    """Return a case for each shape, or refuse one that is malformed or too large."""
    cases = [Case.of(*_sizes(shape), dtype=dtype_name(dtype)) for shape in shapes]
    for case in cases:
        case.check_fits()
    return cases


def thread_counts(threads: int | Iterable[int] | None) -> list[int]:
    """Return the distinct counts, rising."""
    if threads is None:
        return [default_threads()]
    asked = threads if isinstance(threads, Iterable) else [threads]
    counts = sorted({_positive(count, "a thread count") for count in asked})
    if not counts or counts[-1] > MAX_THREADS:
        raise ValueError(f"a thread count must be from 1 to {MAX_THREADS}, not {threads}.")
    return counts


def effort_within(max_seconds: float) -> Effort:
    """Return how to measure, if one measurement may take `max_seconds`."""
    if not max_seconds > 0:
        raise ValueError(f"max_seconds must be positive, not {max_seconds}.")
    block_seconds = min(Effort().block_seconds, max_seconds / 10)
    budget = 0.75 * max_seconds  # The forecast and the check take the rest.
    return Effort(block_seconds=block_seconds, budget_seconds=budget, skip_seconds=max_seconds)


def _sizes(shape: int | Sequence[int]) -> tuple[int, int, int]:
    sizes = tuple(shape) if isinstance(shape, Iterable) else (shape,) * 3
    if len(sizes) != 3 or isinstance(shape, str):
        raise ValueError(f"a shape is (m, n, k), or one size for a square, not {shape!r}.")
    m, n, k = (_positive(size, "a size") for size in sizes)
    return m, n, k


def _positive(number: Any, what: str) -> int:
    if not hasattr(number, "__index__") or number < 1:
        raise ValueError(f"{what} must be a positive whole number, not {number!r}.")
    return operator.index(number)
