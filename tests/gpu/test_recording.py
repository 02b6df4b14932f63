"""The simulator against a GPU: it must give the very bytes that Hopper's instructions gave.

A kernel and the simulator could share a wrong layout, and still multiply correctly. So the kernels
in `recording/record.cu` ran single instructions on an H200, and `recorded.npz` has their inputs and
outputs. Its keys are `instruction.case.array`. An array called `shared` is raw shared memory.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tiers.cudasim import RawKernel, TensorMap
from tiers.gpu.kernel import Kernel, source
from tiers.learn.gpu import aligned

FOLDER = Path(__file__).with_name("recording")
with np.load(FOLDER / "recorded.npz") as file:
    RECORDED = dict(file)
BYTES = 40 * 1024  # As in record.cu.

# The three arguments that `describe` was given for a, and then for b.
LAYOUTS = {
    **dict.fromkeys(("k_k", "k_mn", "mn_k", "mn_mn"), (0, 8192, 1024, 8192, 8192, 1024)),
    "k_k_last_step": (96, 8192, 1024, 8192 + 96, 8192, 1024),
    "k_mn_second_step": (32, 8192, 1024, 8192 + 2048, 8192, 1024),
    "mn_mn_last_step": (6144, 8192, 1024, 8192 + 6144, 8192, 1024),
    "k_k_other_strides": (64, 16, 2048, 16384, 4096, 3072),
    "mn_mn_other_strides": (0, 16, 3072, 8192, 1024, 4096),
    "k_mn_three_lines_in": (384, 8192, 1024, 16384 + 384, 8192, 1024),
}


def cases(instruction):
    return sorted({key.split(".")[1] for key in RECORDED if key.startswith(f"{instruction}.")})


def run(name, *args, **macros):
    code = source(Kernel.of(FOLDER / "record.cu", macros))
    RawKernel(code, name)((1,), (128,), args, shared_mem=BYTES + 8)


def image_of(start=()):
    """Return the bytes with which shared memory begins: `start`, and then the poison."""
    image = np.full(BYTES // 2, RECORDED["poison"], "u2").view("u1")
    image[: len(start)] = start
    return image


def test_every_recorded_case_is_replayed():
    assert "H200" in str(RECORDED["card"])
    counts = {"load": 5, "store": 4, "stmatrix": 1, "wgmma": 10}
    assert {key.split(".")[0] for key in RECORDED if "." in key} == set(counts)
    assert {instruction: len(cases(instruction)) for instruction in counts} == counts


@pytest.mark.parametrize("case", cases("load"))
def test_a_box_is_loaded_swizzled_and_with_zeros_outside(case):
    *corner, offset, lines = RECORDED[f"load.{case}.case"].tolist()
    stack, image = aligned(RECORDED["stack"])[..., : RECORDED["columns"]], image_of()
    run("load", TensorMap(stack, lines), image, *corner, offset, 128 * lines)
    expected = RECORDED[f"load.{case}.shared"]
    assert_array_equal(image, image_of(expected))


@pytest.mark.parametrize("case", cases("store"))
def test_a_box_is_stored_and_overruns_a_ragged_row(case):
    *corner, columns = RECORDED[f"store.{case}.case"].tolist()
    stack = aligned(np.full_like(RECORDED["stack"], RECORDED["poison"]))
    run("store", TensorMap(stack[..., :columns], 16), image_of(RECORDED["store_shared"]), *corner)
    assert_array_equal(stack, RECORDED[f"store.{case}.stack"])


def test_stmatrix():
    image = image_of()
    run("store_matrices", image, RECORDED["stmatrix.x4.offsets"], RECORDED["stmatrix.x4.registers"])
    assert_array_equal(image, image_of(RECORDED["stmatrix.x4.shared"]))


# Each pair of layouts takes a compilation, so all but one pair are marked as slow.
@pytest.mark.parametrize(
    "case", [pytest.param(x, marks=[pytest.mark.slow] * (x != "k_mn")) for x in cases("wgmma")]
)
def test_wgmma_reads_its_descriptors_and_deals_out_its_sums(case):
    n, bfloat16, a_along_k, b_along_k, add = RECORDED[f"wgmma.{case}.case"].tolist()
    image = RECORDED["bfloat16_shared" if bfloat16 else "float16_shared"]
    sums, used = RECORDED[f"wgmma.{case}.before"].copy(), np.zeros(3, "u8")
    macros = {"COLS": n, "IS_BFLOAT16": bfloat16, "A_ALONG_K": a_along_k, "B_ALONG_K": b_along_k}
    run("multiply", image, np.array(LAYOUTS[case], "i4"), add, sums, used, **macros)
    assert_array_equal(used, [*RECORDED[f"wgmma.{case}.descriptors"], RECORDED["shared_address"]])
    assert sums.tobytes() == RECORDED[f"wgmma.{case}.after"].tobytes()
