"""The rewritten assembly of other systems builds, and on Arm it runs and counts rightly."""

import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from tiers import toolchain
from tiers.testing import compiler
from tiers.why import instructions, tracing
from tiers.why.instrument import KINDS, READ, WRITE, Program
from why import kernels

pytestmark = pytest.mark.slow
GCC, QEMU, NOTE = "aarch64-linux-gnu-gcc", "qemu-aarch64", 0x1234_0000
MODEL = Path(tracing.__file__).with_name("model.c")
DRIVER = """
#include <stdio.h>
#include "model.c"
void gemm(long, long, long, const float *, const float *, float *);
__attribute__((section(".fixed"))) void fixed(int64_t x, int64_t y, int64_t z) { note(x, y, z); }
int main(int count, char **words) {
    static union { uint32_t bits[96 * 96]; float values[96 * 96]; } x[3];
    for (int i = 0; i < 96 * 96; i++) x[0].bits[i] = x[1].bits[i] = 0x40000000; /* 2 */
    for (int i = 0; i < 3; i++) matrices[i][0] = (long)&x[i], matrices[i][1] = (long)&x[i + 1];
    for (int i = 0; i < 5; i++) sets[i] = 64;
    page_bits = 12, most_threads = 1, sites = atoi(words[1]);
    start(calloc(sites, sizeof *counts));
    gemm(96, 96, 96, x[0].values, x[1].values, x[2].values);
    fwrite(counts, sizeof *counts, sites, stdout);
    for (int i = 0; i < 96 * 96; i++) if (x[2].bits[i] != 0x43C00000) return 1; /* 384 */
}
"""


def edited(text, command, folder):
    """Save the rewritten assembly as kernel.s, and return its program."""
    (source := folder / "kernel.c").write_text(text, "utf-8")
    toolchain.run([*command, "-O3", "-g1", "-fno-jump-tables", "-S", source.name], folder)
    program, path = Program(NOTE), folder / "kernel.s"
    path.write_text(program.rewrite(path.read_text("utf-8"), source), "utf-8")
    return program


@pytest.mark.skipif(not all(map(shutil.which, (GCC, QEMU))), reason=f"it needs {GCC} and {QEMU}")
def test_on_arm_the_product_is_unchanged_and_every_byte_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "X86", False)
    program = edited((kernels.SOLUTIONS / "7_five_loops.c").read_text("utf-8"), [GCC], tmp_path)
    (tmp_path / "main.c").write_text(DRIVER, "utf-8")
    linking = ["-static", f"-Wl,--section-start=.fixed={NOTE:#x}", f"-I{MODEL.parent}"]
    toolchain.run([GCC, "-O2", *tracing.NO_VECTORS, *linking, "main.c", "kernel.s"], tmp_path)
    sites = str(len(program.text) * len(KINDS))
    output = subprocess.check_output([QEMU, tmp_path / "a.out", sites])
    counts = np.frombuffer(output, tracing.COUNTS).reshape(1, -1, len(KINDS), len(tracing.REGIONS))

    loop = tracing._summed(program, counts, 4).loop.text
    products = [instructions.lanes(x) for x in loop if instructions.MULTIPLY.match(x)]
    assert (products, instructions.chain(loop, {})) == ([4] * 24, instructions.FUSED_LATENCY)
    moved, matrix = counts["bytes"].sum((0, 1)), 96 * 96 * 4
    assert moved[READ, :3].tolist() == [matrix] * 3
    assert moved[WRITE, :3].tolist() == [0, 0, 2 * matrix]
    assert moved[READ, -1] == matrix * (96 // 6 + 96 // 16)  # The packed copies, for each tile.


@pytest.mark.skipif(not find_spec("ziglang") or os.name == "nt", reason="it needs zig")
@pytest.mark.parametrize("target", ["x86_64-windows-gnu", "x86_64-macos", "aarch64-macos"])
def test_it_assembles_for_other_systems(tmp_path, monkeypatch, target):
    monkeypatch.setattr(compiler, "X86", "x86" in target)
    zig = [str(Path(find_spec("ziglang").origin).with_name("zig")), "cc", "-target", target]
    libc = f"-I{toolchain.HERE / 'libc'}"
    program = edited(kernels.source(kernels.tiles(6, 2)), [*zig, libc], tmp_path)
    toolchain.run([*zig, "-c", "kernel.s"], tmp_path)
    toolchain.run([*zig, "-c", *tracing.NO_VECTORS, str(MODEL)], tmp_path)
    assert {instructions.lanes(x) for x in program.text if instructions.MULTIPLY.match(x)} == {4}
    assert any(program.lines)
