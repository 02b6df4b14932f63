"""No inner loop keeps its sums on the stack. This reads machine code, so any x86 CPU will do."""

import platform
import re
import subprocess

import pytest

from tiers.packed import tier

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 code")

MULTIPLY_ADD = re.compile(r"vfn?m(add|sub)|vpmaddwd|vpdp|vpmull")
VECTOR_TO_STACK = re.compile(r"%[yz]mm\d+,\S*\(%r[sb]p\)")


def inner_loops(binary):
    """Yield a function's name and a loop's instructions, for each loop that holds no other."""
    listing = subprocess.check_output(["objdump", "-dC", "--no-show-raw-insn", binary], text=True)
    for name, text in re.findall(r"^\w+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE):
        lines = [line.split(":\t") for line in text.splitlines() if ":\t" in line]
        place = {address.strip(): number for number, (address, _) in enumerate(lines)}
        last_end = -1
        for end, (_, instruction) in enumerate(lines):
            jump = re.match(r"j(?!mp)\w+ +(\w+)", instruction)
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
