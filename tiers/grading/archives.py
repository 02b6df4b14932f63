"""Unpacks zip and tar archives from people whom we have no reason to trust."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

ENDING = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)
#: The bytes that a class's archive may unpack to, and those for a file or for a student's archives.
CLASS_LIMIT, STUDENT_LIMIT = 10 * 10**9, 100 * 10**6
# Even an empty file takes this much of a disk, so the limits also bound the number of files.
LEAST_BYTES = 4096
MOST_LEVELS = 30
#: What tools leave behind, beside the names that begin with a dot.
CLUTTER = ("__MACOSX", "__pycache__", "site-packages", "Thumbs.db", "desktop.ini")
# zipfile raises RuntimeError for a password, and for a method of compression that it lacks.
DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError),
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
)
UTF8_FLAG = 1 << 11


class Unpacker:
    """Unpacks archives, to `room` bytes in all. It makes only plain files and folders."""

    def __init__(self, room: int) -> None:
        self.limit = self.room = room

    def unpack(self, archive: Path, folder: Path) -> dict[Path, str]:
        """Fill `folder`, and return why each member was refused, by its name in the archive.

        Clutter is left out. A file that is no archive is a ValueError.
        """
        refused = {}
        try:
            for name, size, opened in _members(archive):
                place = PureWindowsPath(name)  # Its rules are the stricter, with drives as in C:.
                if place.anchor or ".." in place.parts or any(x[1:2] == ":" for x in place.parts):
                    refused[Path(name)] = "it would land outside its folder"
                elif len(place.parts) > MOST_LEVELS:
                    refused[Path(name)] = f"it lies over {MOST_LEVELS} folders deep"
                elif any(map(is_clutter, place.parts)):
                    continue
                elif why := self._write(folder / name, size, opened):
                    refused[Path(name)] = why
        except DAMAGE as error:
            cause = str(error).partition("\n")[0].rstrip(":")
            raise ValueError(f"it does not unpack: {cause}") from None
        return refused

    def _write(self, path: Path, size: int, opened: Callable[[], Any] | None) -> str:
        """Write a member, or say why not. It is never read past the `size` that it claims."""
        if size > STUDENT_LIMIT:
            return f"it is larger than {STUDENT_LIMIT / 1e6:,g} MB"
        if max(size, LEAST_BYTES) > self.room:
            return f"it would take the unpacked size past {self.limit / 1e6:,g} MB"
        self.room -= max(size, LEAST_BYTES)
        try:
            (path.parent if opened else path).mkdir(parents=True, exist_ok=True)
            if opened:
                with opened() as member:
                    path.write_bytes(member.read(size))
        except DAMAGE as error:
            return "it needs a password" if "password" in str(error) else "it cannot be unpacked"
        return ""


def is_clutter(name: str) -> bool:
    """Tell whether a file or folder is none of a student's work."""
    return name.startswith(".") or name in CLUTTER


def _members(archive: Path) -> Iterator[tuple[str, int, Callable[[], Any] | None]]:
    """Yield each member's name, its size, and what opens it, which for a folder is None."""
    if archive.suffix.lower() != ".zip":
        with tarfile.open(archive) as tar:
            for entry in tar:
                if entry.isfile() or entry.isdir():
                    opened = partial(tar.extractfile, entry) if entry.isfile() else None
                    yield entry.name, entry.size, opened
        return
    with zipfile.ZipFile(archive) as zipped:
        for info in zipped.infolist():
            name = info.orig_filename.replace("\\", "/")
            with suppress(UnicodeError):  # Canvas and macOS write UTF-8 and do not say so.
                name = name if info.flag_bits & UTF8_FLAG else name.encode("cp437").decode()
            yield name, info.file_size, None if name.endswith("/") else partial(zipped.open, info)
