"""`check_gemm`: try every case, then shrink and diagnose the first that fails."""

from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import DTypeLike

from tiers.testing.cases import Case, Options, generate
from tiers.testing.diagnosis import diagnose
from tiers.testing.report import Failure, Report
from tiers.testing.shrinking import Trials, shrink
from tiers.testing.subjects import Subject, Symptom


def check_gemm(
    subject: str | Callable[..., Any],
    *,
    dtypes: DTypeLike | Iterable[DTypeLike] | None = None,
    contiguous: bool = False,
    multiple_of: int = 1,
    empty: bool = True,
    compute: str | None = None,
    device: str = "cpu",
    seed: int = 0,
) -> Report:
    """Check a tier, or anyone's matrix product, and say why it is wrong.

    Results are compared with a reference of higher precision, within the error that any order of
    summation could make. Sizes lie on both sides of tile and block edges, and include 0 and 1.

    Parameters
    ----------
    subject : str or callable
        A tier's name, or a ``function(a, b)`` that returns the product in the dtype of `a`, or
        as lists. A ``function(a, b, c)`` writes it into `c`, which holds zeros.
        A tier is also given transposes, batches, mixed dtypes, `out`, `alpha` and `beta`.
    dtypes : dtype-like or iterable of dtype-like, optional
        By default float32 for a function, and all that it takes for a tier.
    contiguous : bool
        Give only C-contiguous operands.
    multiple_of : int
        Give only sizes that are multiples of this. Above 1, none is 0.
    empty : bool
        Whether a size may be 0.
    compute : {None, "strassen"}
        With "strassen", allow the error of Strassen's method, which is bounded for the matrix as
        a whole and not for each element. A tier is called with it.
    device : {"cpu", "gpu"}
        Give NumPy arrays or CuPy arrays. "cuda" is another name for "gpu".
    seed : int
        The same seed gives the same cases.

    Returns
    -------
    Report

    Raises
    ------
    UnsupportedError
        If the tier or the device is missing here, or the tier refuses one of `dtypes`.

    Examples
    --------
    >>> from tiers.testing import check_gemm
    >>> check_gemm(lambda a, b: a @ b).ok
    True
    >>> def by_fours(a, b):
    ...     k = a.shape[1] // 4 * 4
    ...     return a[:, :k] @ b[:k]
    >>> check_gemm(by_fours).failures[0].cause
    'k tail'
    """
    if not isinstance(subject, str) and not callable(subject):
        raise TypeError(f"subject must be a tier's name or a function(a, b), not {subject!r:.40}.")
    options = Options(dtypes, contiguous, multiple_of, empty, compute, device, seed)
    tried = Subject(subject, options)
    all_types, count, failures = tried.types(), 0, []
    for types in all_types:
        for case in generate(tried.reach(types), types, options, not tried.function, tried.form):
            count += 1
            if symptom := tried.attempt(case):
                failures.append(_investigate(tried, case, symptom))
                break
    failures.sort(key=lambda failure: failure.m * failure.n * failure.k)
    return Report(tried.name, tuple(dict.fromkeys(x.a for x in all_types)), count, failures)


def _investigate(subject: Subject, case: Case, symptom: Symptom) -> Failure:
    trials = Trials(subject, case, symptom)
    case = shrink(trials, case)
    symptom = trials.symptom(case) or symptom
    cause, advice = diagnose(trials, case, symptom)
    case, text = subject.fitted(case), symptom.text
    if symptom.operands and all(0 < x.size <= 4 for x in symptom.operands):
        text += ", for a={} and b={}".format(*(x.tolist() for x in symptom.operands))
    return Failure(case.m, case.n, case.k, case.types.a, str(case), text, cause, advice)
