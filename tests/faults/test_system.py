"""What each system says of the CPU. Answers like those of real machines stand in for the others."""

import struct

import pytest

from tiers.core import system
from tiers.core.system import linux, macos, windows

KB, MB = 1 << 10, 1 << 20


def test_this_system_names_its_cpu_and_any_caches_that_it_knows_grow_with_their_level():
    known = [size for size in system.caches() if size]
    assert known == sorted(known) and all(size >= 4 * KB for size in known)
    assert system.cpu_name().strip("() ")


M1 = {
    "hw.l1dcachesize": 64 * KB,
    "hw.l2cachesize": 4 * MB,
    "hw.perflevel0.l1dcachesize": 128 * KB,
    "hw.perflevel0.l2cachesize": 12 * MB,
    "hw.perflevel0.cpusperl2": 4,
    "hw.perflevel0.logicalcpu": 4,
}
CORE_I7 = {"hw.l1dcachesize": 32 * KB, "hw.l2cachesize": 256 * KB, "hw.l3cachesize": 12 * MB}


@pytest.mark.parametrize(
    ("values", "caches", "cpus"),
    [
        (M1, (128 * KB, 3 * MB, 12 * MB), 4),
        (CORE_I7, (32 * KB, 256 * KB, 12 * MB), None),
        ({}, (0, 0, 0), None),
    ],
)
def test_a_mac_is_described_by_its_fast_cores(monkeypatch, values, caches, cpus):
    answers = {name: struct.pack("<q", value) for name, value in values.items()}
    monkeypatch.setattr(macos, "_sysctl", lambda name: answers.get(name, b""))
    assert (macos.caches(), macos.useful_cpus()) == (caches, cpus)


def test_windows_gives_the_data_caches_of_the_first_core(monkeypatch):
    def cache(cpus, level, size, holds):
        return struct.pack("<Qi4xBBHIi4x", cpus, 2, level, 8, 64, size, holds)

    unified, instructions, data = 0, 1, 2
    records = [
        struct.pack("<Qi4xB15x", 0b11, 0, 1),  # a core
        cache(0b11, 1, 48 * KB, data),
        cache(0b11, 1, 32 * KB, instructions),
        cache(0b11, 2, 1280 * KB, unified),
        cache(0b111111, 3, 12 * MB, unified),
        cache(0b100, 1, 32 * KB, data),
        cache(0b111100, 2, 2 * MB, unified),
    ]
    monkeypatch.setattr(windows, "_records", lambda: b"".join(records))
    assert windows.caches() == (48 * KB, 1280 * KB, 12 * MB)


@pytest.mark.parametrize(
    ("speeds", "cpus"),
    [([414] * 4 + [1024] * 4, 4), ([1024] * 4 + [700] * 4, 8), ([1024] * 12, 12), ([], None)],
)
def test_linux_leaves_out_the_cores_that_would_hold_the_others_back(tmp_path, speeds, cpus):
    for number, speed in enumerate(speeds):
        folder = tmp_path / f"sys/devices/system/cpu/cpu{number}"
        folder.mkdir(parents=True)
        (folder / "cpu_capacity").write_text(f"{speed}\n")
    assert linux.useful_cpus(str(tmp_path)) == cpus
