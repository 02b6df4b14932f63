"""NVIDIA's compiler takes every kernel, with no GPU, and the tuned ones stay in registers."""

import itertools
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import pytest
from checker.forms import KERNEL

from gpu.toolchain.compiling import log_of
from tiers.core.rules import as_dtype
from tiers.cublas.route import finish
from tiers.cuda import ladder
from tiers.gpu import nvrtc
from tiers.gpu.job import Job, Stack
from tiers.gpu.kernel import source
from tiers.learn.gpu import with_instructions
from tiers.testing import HandIn

SUMS = [as_dtype(x) for x in ("uint32", "uint64", "float32", "float64", "complex64", "complex128")]
# test_hopper_resources.py has those for sm_90a.
STEPS = [step.name for step in ladder.LADDER if not step.options]


def kernels(variant):
    """Return every compilation that a call can ask for."""
    found = set()
    step = ladder.STEPS.get(variant)
    vectors, elements = (step.vectors, step.elements) if step else (False, ())
    sums = SUMS[2:3] if elements else SUMS[:3:2] if vectors else SUMS
    for accumulator, element in itertools.product(sums, elements or ["float32"]):
        x = Stack.row_major((1, 64, 64), as_dtype(element))
        for a, b in itertools.product([x, x.T], repeat=2):
            job = Job(x, accumulator, a, b)
            found.add(step.kernel(job) if step else next(finish(job)).kernel)
    return found


def compile_for(architecture, code, optimised=False):
    return log_of(code, (*nvrtc.OPTIONS, f"-arch=sm_{architecture}"), optimised)


def local_memory(log):
    """Return the bytes of registers spilled, and of arrays that never got into registers."""
    found = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log)
    assert found, log
    return sum(map(int, found))


def test_a_hand_in_with_standard_headers_and_a_main_compiles(tmp_path, monkeypatch):
    class Compiled(BaseException):
        pass

    def compile_only(code, *args):
        raise Compiled(compile_for(80, code))

    monkeypatch.setattr("tiers.gpu.device.missing", lambda: "no GPU")
    monkeypatch.setattr("tiers.cudasim.RawKernel", compile_only)
    text = "#include <cstdint>\n" + KERNEL.replace("double sum", "assert(N); int64_t x; double sum")
    (tmp_path / "a.cu").write_text(text)
    with pytest.raises(Compiled, match="'product'"):
        HandIn(tmp_path / "a.cu").load()


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("variant", [*STEPS, "finish"])
def test_every_kernel_compiles_and_the_tuned_ones_do_not_spill(variant, architecture):
    tuned, codes = variant in ("registers", "warps", "tensor"), map(source, kernels(variant))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        logs = list(pool.map(lambda code: compile_for(architecture, code, tuned), codes))
    assert len(logs) >= 4
    for log in logs:
        assert "warning" not in log
        assert not tuned or local_memory(log) == 0, log


@pytest.mark.parametrize("capability", [70, 75, 86, 89, 100, 120])
def test_each_step_compiles_for_every_other_gpu_that_it_claims(capability):
    for variant in [*(x for x in STEPS if ladder.STEPS[x].capability <= capability), "finish"]:
        compile_for(capability, source(max(kernels(variant))))


def test_subnormals_are_kept():
    """An instruction that flushes them to zero has .ftz in its name."""
    (kernel,) = (x for x in kernels("shared") if ("SUM", "float") in x.macros)
    compiler = cupy.cuda.nvrtc

    def flushes(*more):
        program = compiler.createProgram(source(kernel), "kernel.cu", (), ())
        compiler.compileProgram(program, [*nvrtc.options_for(kernel, 80), *more])
        return b"fma.rn.ftz.f32" in compiler.getPTX(program)

    assert flushes("-ftz=true") and not flushes()


def test_a_compiler_error_comes_with_its_log():
    with pytest.raises(cupy.cuda.nvrtc.NVRTCError, match="nonsense"):
        compile_for(80, "nonsense", optimised=True)


def test_a_spill_would_be_seen():
    code = source(min(kernels("warps"))).replace("(THREADS, 2)", "(THREADS, 4)")
    assert local_memory(compile_for(80, code, optimised=True)) > 0


@pytest.mark.parametrize(
    "lesson", ["10_gpu", "11_gpu_tiles", "12_gpu_puzzles", "17_attention", "18_tensor_cores"]
)
def test_the_kernels_in_a_lesson_compile(lesson):
    folder = Path(__file__).parents[3] / "notebooks"
    cells = json.loads((folder / f"{lesson}.ipynb").read_text("utf-8"))["cells"]
    text = "".join(line for cell in cells for line in cell["source"])
    text += (folder / "solutions" / f"{lesson}.md").read_text("utf-8")
    found = re.findall(r'"""(\s*extern "C".*?)"""', text, re.DOTALL)
    assert len(found) >= 4
    for code in found:
        compile_for(80, with_instructions(code.replace("PLACE", "8 * line + v")))
