"""Reads a macOS extension's CPU, oldest system, signature and imports."""

import hashlib
import struct
from pathlib import Path

import lief
from lief.MachO import Header, LoadCommand

from wheels.platforms import MAC, MAC_ARM, Python

CPUS = {MAC: Header.CPU_TYPE.X86_64, MAC_ARM: Header.CPU_TYPE.ARM64}
# An import names its library by number. This one means whichever is loaded already.
ANY_LIBRARY = -2


def check(extensions: list[Path], python: Python) -> None:
    """Fail if `python`, on the oldest macOS that the wheel's tag admits, would refuse one."""
    oldest = [int(x) for x in python.platform.tag.split("_")[1:3]]
    lief.logging.disable()
    interpreter = lief.parse(python.prefix / "bin/python")
    from_python = {symbol.name for symbol in interpreter.exported_symbols}
    for path in extensions:
        binary = lief.parse(path)
        assert binary.header.cpu_type == CPUS[python.platform], path
        assert binary.build_version.minos[:2] == oldest, path

        name = path.name.partition(".")[0].replace("__init__", path.parent.name)
        assert f"_PyInit_{name}" in {symbol.name for symbol in binary.exported_symbols}, path
        needed = [x.name for x in binary.libraries if x.command != LoadCommand.TYPE.ID_DYLIB]
        assert needed == ["/usr/lib/libSystem.B.dylib"], (path, needed)
        # The linker leaves unchecked all that it does not find in that library.
        unchecked = {x.symbol.name for x in binary.bindings if x.library_ordinal == ANY_LIBRARY}
        assert unchecked and unchecked <= from_python, (path, unchecked - from_python)
        # The headers make an import weak if it is newer than the oldest system.
        weak = {x.symbol.name for x in binary.bindings if x.weak_import}
        assert not weak, (path, weak)

        # Apple's Arm CPUs run only signed code. Intel's need no signature.
        if python.platform is MAC_ARM or binary.has_code_signature:
            _check_signature(path.read_bytes(), binary.code_signature.data_offset)


def _check_signature(file: bytes, start: int) -> None:
    """A signature's first part is a directory, with a hash of each page that precedes it."""
    magic, _, _, _, offset = struct.unpack_from(">5I", file, start)
    directory = file[start + offset :]
    hashes, _, _, count, end, size, _, _, log_page = struct.unpack_from(">5I4B", directory, 16)
    assert (magic, end) == (0xFADE0CC0, start)
    code, page = file[:end], 1 << log_page
    digests = [hashlib.sha256(code[at : at + page]).digest() for at in range(0, end, page)]
    assert directory[hashes : hashes + count * size] == b"".join(digests)
