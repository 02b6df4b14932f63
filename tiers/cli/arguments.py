"""What the commands share: reading lists and sizes as people type them, and refusing mistakes.

What is slow to import is imported where it is used, so that ``gemm-tiers run`` starts fast.
"""

import argparse
import math
import os
import re
import tempfile
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tiers.core.errors import UnsupportedError

DTYPES_HELP = "NumPy's names and codes, or fp16, bf16, fp32, fp64"
SIZES_HELP = "N for a square, or MxNxK for an (M, K) by a (K, N) matrix"
# Python takes a good part of this once it has loaded NumPy and SciPy.
LEAST_MEMORY = 200e6


class UsageError(Exception):
    """A mistake on the command line or in a file that it names. It is shown as one line."""


@contextmanager
def as_usage_error(prefix: str = "") -> Iterator[None]:
    """Show the library's own complaint about an argument as one line."""
    try:
        yield
    except (ValueError, TypeError, UnsupportedError) as error:
        raise UsageError(f"{prefix}{error}".removesuffix(" Try tier='auto'.")) from None


def add_command(commands: Any, name: str, summary: str) -> Any:
    """Return the parser of a new subcommand."""
    return commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )


def items(words: Sequence[str], option: str, *, lower: bool = True) -> list[str]:
    """Split at commas and spaces, however the shell has cut the words."""
    text = unicodedata.normalize("NFKC", " ".join(words))
    text = text.lower() if lower else text
    if not (found := re.findall(r"[^\s,;]+", text)):
        raise UsageError(f"{option} needs at least one value.")
    return list(dict.fromkeys(found))


def chosen(words: Sequence[str] | None, what: str, known: Collection[str]) -> list[str]:
    """Read a list of names, each of which must be `known`."""
    names = items(words, what) if words else []
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"unknown {what} {unknown[0]!r}. Choose from {', '.join(known)}.")
    return names


def dtypes(words: Sequence[str]) -> list[str]:
    """Read "fp32, F" as NumPy's names, float32 and complex64."""
    from tiers.testing.cases import dtype_name

    with as_usage_error():
        return list(dict.fromkeys(map(dtype_name, items(words, "--dtype", lower=False))))


def seconds(text: str) -> float:
    """Read a positive number."""
    if not 0 < float(text) < math.inf:
        raise ValueError
    return float(text)


def count(text: str) -> int:
    """Read a whole number from 1."""
    if not _whole_number(text):
        raise argparse.ArgumentTypeError(f"it takes a whole number from 1, not {text!r}")
    return int(text)


def memory(text: str) -> float:
    """Read "500MB" or "2 GiB" as bytes. A bare number is gigabytes."""
    if not (found := re.fullmatch(r"\s*(\d*\.?\d+)\s*(?:([mg])(i?)b?)?\s*", text.lower())):
        raise argparse.ArgumentTypeError(f"cannot read {text!r}: write it as 2GB or 500MB")
    number, unit, binary = found.groups()
    nbytes = float(number) * (1024 if binary else 1000) ** (2 if unit == "m" else 3)
    if nbytes < LEAST_MEMORY:
        raise argparse.ArgumentTypeError(f"Python itself needs {LEAST_MEMORY / 1e6:g}MB")
    return float(nbytes)


def sizes(words: Sequence[str]) -> list[tuple[int, int, int]]:
    """Read "512, 512x256x64" as (m, n, k) tuples."""
    text = re.sub(r"\s*[xX*\N{MULTIPLICATION SIGN}]\s*", "x", " ".join(words))
    found = []
    for item in items([text], "--sizes"):
        numbers = [_whole_number(part) for part in item.split("x")]
        if len(numbers) not in (1, 3) or not all(numbers):
            raise UsageError(
                f"--sizes cannot read {item!r}. A size is N or MxNxK, in whole numbers from 1 "
                "with no thousands separator, as in --sizes 1024,512x256x64."
            )
        m, n, k = numbers * (3 // len(numbers))
        found.append((m, n, k))
    return list(dict.fromkeys(found))


def thread_counts(words: Sequence[str]) -> list[int]:
    """Read "1, 2"."""
    from tiers.bench import ladder

    counts = [_whole_number(item) for item in items(words, "--threads")]
    if not all(counts):
        raise UsageError(f"--threads takes whole numbers from 1, not {' '.join(words)!r}.")
    with as_usage_error():
        return ladder.thread_counts(counts)


def _whole_number(text: str) -> int:
    """Return 0 for anything else. A leading zero is refused, since it is the end of "1,024"."""
    return int(text) if re.fullmatch(r"[1-9][0-9]{0,29}", text) else 0


def output_folder(name: str | Path, *files: str) -> Path:
    """Make the folder and try it now, before minutes of measuring depend on it.

    Try the `files` in it too, since Windows cannot replace one that a spreadsheet has open.
    """
    folder = Path(name).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"cannot write into the folder {folder}: {error.strerror}.") from None
    for path in filter(Path.exists, (folder / file for file in files)):
        try:
            path.open("r+b").close()
        except OSError as error:
            if os.access(path, os.W_OK):  # One that is merely read-only is replaced as usual.
                raise UsageError(f"cannot write {path}: {error.strerror}. Is it open?") from None
    return folder


def progress(steps: Sequence[Any]) -> Iterable[Any]:
    """Show a bar on a terminal. Elsewhere the tables, printed as they come, are the progress."""
    from tqdm import tqdm

    shown: Iterable[Any] = tqdm(steps, unit="case", leave=False, disable=None)
    return shown
