"""What the pickles of all operand types share.

The kernels trust an operand's shape, so a pickle is checked as strictly as a caller's arguments.
"""

from collections.abc import Iterator
from contextlib import contextmanager


def check_pickle_version(name: str, found: int, known: int) -> None:
    """Refuse a pickle from a later release, whose fields we could misread."""
    if found not in range(1, known + 1):
        raise ValueError(
            f"this {name} was pickled in format {found}, and this release reads up to {known}. "
            "Upgrade gemm-tiers."
        )


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    """Turn a missing field or a failed check into one error, which says where it comes from."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it lacks the field {error}." if isinstance(error, KeyError) else error
        raise ValueError(f"this pickle of a {name} is damaged: {cause}") from None
