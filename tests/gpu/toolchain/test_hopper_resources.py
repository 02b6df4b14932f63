"""NVIDIA's compiler gives wgmma.cu and pipeline.cu the resources with which they were timed."""

import itertools
import json
import re
from pathlib import Path

import pytest

from gpu.toolchain.compiling import log_of
from tiers.core.problem import ACTIVATIONS
from tiers.core.rules import as_dtype
from tiers.cuda import hopper
from tiers.gpu import nvrtc
from tiers.gpu.job import Job, Stack
from tiers.gpu.kernel import Kernel, source
from tiers.gpu.plan import Gpu

FLOAT32 = as_dtype("float32")
H200 = Gpu(90, 132, 227 << 10)


def job(dtype="bfloat16", trans_a=False, trans_b=False, bias=None, c=False, **rest):
    x = Stack.row_major((1, 64, 64), as_dtype(dtype))
    bias = bias and Stack.row_major((1, 1, 64), as_dtype(bias))._replace(shape=x.shape)
    a, b = (x.T if transposed else x for transposed in (trans_a, trans_b))
    return Job(x, FLOAT32, a, b, x if c else None, bias, **rest)


STEPS = {"wgmma": hopper.WGMMA, "large": hopper.PIPELINE, "small": hopper.PIPELINE.fit(job(), H200)}
# Of the kernels that were timed: threads, registers (plain; with a bias and GELU), shared bytes.
TIMED = {
    "wgmma": (256, 90, 90, 32_776),
    "large": (288, 163, 168, 230_400),
    "small": (160, 99, 160, 214_016),
}


def compiled(kernel, code=None, optimised=True):
    return log_of(code or source(kernel), nvrtc.options_for(kernel, 90), optimised)


def resources(kernel):
    """Return the registers as a GPU hands them out, the bytes spilled, and the shared bytes."""
    log = compiled(kernel)
    # A note C75xx says that the compiler has made each wgmma wait for the one before.
    assert "C75" not in log and "warning" not in log, log
    static = re.search(r"(\d+) bytes smem", log)
    return (
        allocated(int(re.search(r"Used (\d+) registers", log)[1])),
        max(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill stores)", log))),
        kernel.shared_bytes + (int(static[1]) if static else 0),
    )


def allocated(registers):
    """A thread gets its registers eight at a time."""
    return -(-registers // 8) * 8


@pytest.mark.parametrize("name", STEPS)
def test_the_timed_kernels_keep_their_resources(name):
    step, (threads, plain, fused, shared_bytes) = STEPS[name], TIMED[name]
    assert step.threads == (threads,)
    both = (False, True)
    jobs = {job(*x): plain for x in itertools.product(("float16", "bfloat16"), both, both)}
    jobs |= {job(bias="bfloat16", activation=x): fused for x in ("gelu", "gelu_tanh")}
    for x, most in jobs.items():
        registers, spilled, shared = resources(step.kernel(x))
        assert registers <= allocated(most)
        assert (spilled, shared) == (0, shared_bytes)


@pytest.mark.parametrize("name", STEPS)
def test_every_epilogue_compiles_and_hardly_spills(name):
    jobs = [job("float16", bias="float32", scaled=True, activation=x) for x in ACTIVATIONS]
    for x in (*jobs, job(c=True)):
        # The large tile has all the registers that its threads can get.
        assert resources(STEPS[name].kernel(x))[1] <= (8 if name == "large" else 0)


def test_a_wgmma_that_is_made_to_wait_would_be_seen():
    kernel = hopper.PIPELINE.kernel(job())
    code = source(kernel).replace("ptx::wait_for_products<1>(sums);", "sums[0] += 1;")
    assert "C75" in compiled(kernel, code)


@pytest.mark.parametrize("lesson", ["19_wgmma", "20_pipeline"])
def test_the_kernels_in_a_lesson_compile(lesson):
    folder = Path(__file__).parents[3] / "notebooks"
    cells = json.loads((folder / f"{lesson}.ipynb").read_text("utf-8"))["cells"]
    text = "".join(line for cell in cells for line in cell["source"])
    text += (folder / "solutions" / f"{lesson}.md").read_text("utf-8")
    found = re.findall(r'"""(\s*extern "C".*?)"""', text, re.DOTALL)
    assert len(found) >= 5
    header = Kernel(Path(nvrtc.__file__).with_name("hopper.cuh"), (), options=hopper.WGMMA.options)
    for code in found:
        assert "Used" in compiled(header, source(header) + code, optimised=False)


def test_the_recording_kernels_compile():
    macros = {"COLS": 64, "IS_BFLOAT16": True, "A_ALONG_K": True, "B_ALONG_K": False}
    path = Path(__file__).parents[1] / "recording" / "record.cu"
    assert "multiply" in compiled(Kernel.of(path, macros, options=hopper.WGMMA.options))
