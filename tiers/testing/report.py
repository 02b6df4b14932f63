"""What a check found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Failure:
    """The smallest failing case that was found for one dtype.

    Attributes
    ----------
    m, n, k : int
        Its sizes: a is ``(m, k)`` and b is ``(k, n)``.
    dtype : str
        The dtype of a.
    case : str
        All of it in words, with any layout or option that the failure needs.
    symptom : str
        What was wrong.
    cause : str
        The likely cause, such as ``"ragged edge"``. The guide lists them all.
    advice : str
        The evidence for that cause, and where to look.
    """

    m: int
    n: int
    k: int
    dtype: str
    case: str
    symptom: str
    cause: str
    advice: str

    def __str__(self) -> str:
        return (
            f"smallest case: {self.case}\n"
            f"symptom:       {self.symptom}\n"
            f"likely cause:  {self.cause}. {self.advice}"
        )


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of `check_gemm`. It prints the smallest failing case and its likely cause.

    Attributes
    ----------
    subject : str
        The name of the tier or the function.
    dtypes : tuple of str
        The dtypes that were tried.
    cases : int
        How many cases were tried, not counting those that diagnosed a failure.
    failures : list of Failure
        One for each dtype that failed, the smallest first.
    """

    subject: str
    dtypes: tuple[str, ...]
    cases: int
    failures: list[Failure]

    @property
    def ok(self) -> bool:
        """Whether every case passed."""
        return not self.failures

    def __bool__(self) -> bool:
        # Otherwise `assert check_gemm(f)` could never fail.
        return self.ok

    def __repr__(self) -> str:
        if self.ok:
            return f"{self.subject} passed {self.cases} cases in {', '.join(self.dtypes)}"
        failed = {failure.dtype for failure in self.failures}
        dtypes = ", ".join(dtype for dtype in self.dtypes if dtype in failed)
        return f"{self.subject} failed in {dtypes}\n{self.failures[0]}"
