"""`Record`, one measurement, and the ratio between two of them."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeVar

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, kw_only=True)
class Record:
    """One subject, timed on one product at one thread count. `run` returns a list of them.

    Attributes
    ----------
    subject : str
        What was timed, by the name under which it was asked for.
    role : {"tier", "function", "peer", "reference"}
        A peer is another library. A reference does related work, as a yardstick.
    tier : str or None
        The full name of the tier that ran.
    device : {"cpu", "gpu"}
        Where it ran.
    group, case : str
        The product's name, and the group of products to which it belongs.
    m, n, k, batch : int
        `batch` products of an (m, k) matrix by a (k, n) matrix.
    dtype : str
        The operands' dtype.
    nbytes : int
        The size of the operands and the result together.
    threads : int
        The most CPU threads that it could use.
    status : {"ok", "skipped", "unsupported", "wrong", "failed"}
        Only a subject whose result was right is timed.
    note : str
        Why the status is not "ok".
    rounds : tuple of float
        The seconds that the fastest call of each round took.
    seconds, gflops : float
        The fastest call of all, and its rate in 10^9 operations a second. NaN if not timed.
    transfer_seconds : float or None
        The time to copy the operands to the GPU and the result back. It is not in `seconds`.
    """

    subject: str
    role: str = "tier"
    tier: str | None = None
    device: str = "cpu"
    group: str = "ladder"
    case: str
    m: int
    n: int
    k: int
    batch: int = 1
    dtype: str
    nbytes: int
    threads: int
    status: str = "ok"
    note: str = ""
    rounds: tuple[float, ...] = ()
    seconds: float = field(init=False, compare=False)
    gflops: float = field(init=False, compare=False)
    transfer_seconds: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "seconds", min(self.rounds, default=float("nan")))
        object.__setattr__(self, "gflops", self.flops / self.seconds / 1e9)

    @property
    def ok(self) -> bool:
        """Whether it was timed."""
        return self.status == "ok"

    @property
    def flops(self) -> int:
        """Multiplications and additions: two for each term, or eight if it is complex."""
        return (8 if "complex" in self.dtype else 2) * self.batch * self.m * self.n * self.k

    @property
    def intensity(self) -> float:
        """Operations for each byte, if every matrix crossed the memory bus just once."""
        return self.flops / self.nbytes


class Ratio(NamedTuple):
    """How many times as fast one record is as another: best against best, and round by round."""

    best: float
    low: float
    high: float

    @classmethod
    def of(cls, ours: Record, theirs: Record) -> Self:
        """Compare two records of one case. Their rounds were neighbours in time."""
        best = theirs.seconds / ours.seconds
        rounds = [their / our for our, their in zip(ours.rounds, theirs.rounds, strict=False)]
        return cls(best, min(best, *rounds), max(best, *rounds))

    def __str__(self) -> str:
        digits = 2 if self.best < 10 else 0
        return f"{self.best:.{digits}f} ({self.low:.{digits}f}-{self.high:.{digits}f})"


def fastest(records: Iterable[Record]) -> Record | None:
    """Return the record with the highest rate, if any was timed."""
    return max((r for r in records if r.ok), key=lambda r: r.gflops, default=None)


def check_baseline(records: Iterable[Record], baseline: str | None) -> None:
    """Refuse a baseline that is none of the subjects."""
    subjects = dict.fromkeys(record.subject for record in records)
    if baseline is not None and baseline not in subjects:
        raise ValueError(f"unknown baseline {baseline!r}. Choose from {', '.join(subjects)}.")


def baseline_for(record: Record, records: Iterable[Record], baseline: str) -> Record | None:
    """Return the baseline's record of the same case, on the nearest number of threads."""
    same = [
        other
        for other in records
        if other.ok and other.subject == baseline != record.subject
        if (other.group, other.case, other.dtype) == (record.group, record.case, record.dtype)
    ]
    return min(same, key=lambda other: abs(other.threads - record.threads), default=None)


def grouped(records: Iterable[Record], key: Callable[[Record], Key]) -> dict[Key, list[Record]]:
    """Sort `records` into lists by `key`, keeping their order."""
    groups: dict[Key, list[Record]] = {}
    for record in records:
        groups.setdefault(key(record), []).append(record)
    return groups
