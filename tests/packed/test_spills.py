"""No inner loop keeps its sums on the stack. This reads machine code, so any x86 CPU will do."""

import platform
import re
import shutil
import subprocess
from functools import cache
from itertools import groupby
from pathlib import Path

import pytest

from tiers.packed import tier

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 code")

MULTIPLY_ADD = re.compile(r"vfn?m(add|sub)|vpmaddwd|vpdp|vpmull|vdpbf16ps|sdot|smmla|bfmmla")
VECTOR_TO_STACK = re.compile(r"%[yz]mm\d+,\S*\(%r[sb]p\)|^st\w+\s+q\d+, .*\[sp")
BRANCH = re.compile(r"(?:j(?!mp)\w+|b\.\w+|cbn?z\s+\w+,)\s+(\w+)")
AMX_STEP = {"tdpbf16ps", "tdpbssd", "tileloadd", "tileloaddt1", "lea", "mov", "add", "sub"}
ARM_COMPILER = "aarch64-linux-gnu-g++"


@cache
def functions(binary, objdump="objdump"):
    """Return each function's name, and the address and text of each of its instructions."""
    listing = subprocess.check_output([objdump, "-dC", "--no-show-raw-insn", binary], text=True)
    return [
        (name, [line.split(":\t") for line in text.splitlines() if ":\t" in line])
        for name, text in re.findall(r"^\w+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    ]


def inner_loops(*binary):
    """Yield a function's name and a loop's instructions, for each loop that holds no other."""
    for name, lines in functions(*binary):
        place = {address.strip(): number for number, (address, _) in enumerate(lines)}
        last_end = -1
        for end, (_, instruction) in enumerate(lines):
            jump = BRANCH.match(instruction)
            if jump and (start := place.get(jump[1], end)) < end:
                body = [instruction for _, instruction in lines[start:end]]
                if start > last_end and not any(x.startswith(("ret", "jmp")) for x in body):
                    yield name, body
                last_end = end


def spilling(loops):
    return [
        name
        for name, body in loops
        if any(map(MULTIPLY_ADD.match, body)) and any(map(VECTOR_TO_STACK.search, body))
    ]


def test_no_kernel_spills():
    loops = list(inner_loops(tier.__file__))
    for kernel in ("peak<float>", "sized_kernel", "dot_tiles<", "complex_strip<"):
        for register in ("ymm", "zmm"):
            assert any(kernel in name and register in "".join(body) for name, body in loops)
    assert any("vdpbf16ps" in "".join(body) for _, body in loops)
    assert spilling(loops) == []


def test_a_step_of_amx_only_loads_tiles_and_multiplies_them():
    """Any other instruction would cut a step in two. The compiler may make copies of a step."""
    steps = []
    for _, lines in functions(tier.__file__):
        runs = groupby((text.split()[0] for _, text in lines), AMX_STEP.__contains__)
        steps += {sum(x.startswith("tdp") for x in run) for _, run in runs} - {0}
    assert sorted(steps) == [4, 4, 4, 12, 12, 24]  # for one, three and six products of parts


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which(ARM_COMPILER), reason=f"it needs {ARM_COMPILER}")
@pytest.mark.parametrize(
    ("stem", "instructions"), [("neon_dot", ["sdot"]), ("neon_matrix", ["smmla", "bfmmla"])]
)
def test_no_kernel_for_the_extensions_of_arm_spills(tmp_path, stem, instructions):
    packed, binary = Path(tier.__file__).parent, tmp_path / "kernels.o"
    flags = ["-std=c++17", "-O3", f"-I{packed.parents[1]}", "-c", "-o", binary]
    subprocess.run([ARM_COMPILER, *flags, packed / "isa" / f"{stem}.cpp"], check=True)
    loops = list(inner_loops(binary, "aarch64-linux-gnu-objdump"))
    for instruction in instructions:
        assert any("".join(body).count(instruction) == 24 for _, body in loops)
    assert spilling(loops) == []


@pytest.mark.parametrize(("sums", "spills"), [(8, False), (40, True)])
def test_the_check_sees_a_spill(tmp_path, sums, spills):
    (tmp_path / "loop.c").write_text(f"""
        typedef float vec __attribute__((vector_size(64)));
        vec loop(long n, vec x) {{
            vec {", ".join(f"s{i} = x + {i}" for i in range(sums))};
            while (n-- > 0) {{ {"".join(f"s{i} = s{i} * x + x;" for i in range(sums))} }}
            return {" + ".join(f"s{i}" for i in range(sums))};
        }}""")
    subprocess.run(["cc", "-c", "-O2", "-mavx512f", "loop.c"], cwd=tmp_path, check=True)
    assert bool(spilling(inner_loops(tmp_path / "loop.o"))) == spills
