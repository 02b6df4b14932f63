"""The paths of the bare name keep to their budgets of registers, spills and shared memory."""

import re

import pytest

from gpu.toolchain.compiling import log_of
from tiers.core.rules import as_dtype
from tiers.cuda import paths
from tiers.gpu import nvrtc
from tiers.gpu.job import Job, Stack
from tiers.gpu.kernel import source
from tiers.gpu.plan import Gpu, Workspace


def kernels(capability, dtype, m, n, k, layout="NN", count=1, result=None, activation=None):
    """Return the kernels that the bare name launches for a product, in order."""
    sums, results = paths.DTYPES[dtype]

    def stack(rows, cols, name, order="N"):
        shape = (count, rows, cols) if order == "N" else (count, cols, rows)
        x = Stack.row_major(shape, as_dtype(name))
        return x if order == "N" else x.T

    a, b = stack(m, k, dtype, layout[0]), stack(k, n, dtype, layout[1])
    job = Job(stack(m, n, result or results[0]), as_dtype(sums), a, b, activation=activation)
    gpu = Gpu(capability, 132, 163 << 10)
    ((path, piece),) = paths.choose(job, gpu, step_is_fastest=False)
    return [launch.kernel for launch in path(piece, gpu, Workspace())[1]]


def usage(kernel, capability):
    """Return the registers of a thread, and the bytes that it spills or keeps on a stack."""
    log = log_of(source(kernel), nvrtc.options_for(kernel, capability))
    assert "warning" not in log
    local = re.findall(r"(\d+) bytes (?:stack frame|spill stores)", log)
    return int(re.search(r"(\d+) registers", log)[1]), max(map(int, local))


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(
    ("product", "tile", "registers", "shared_bytes"),
    [
        (("float32", 4096, 4096, 4096), (128, 128, 16), {80: 228, 90: 232}, 50_688),
        (("float32", 512, 512, 512), (64, 64, 16), {80: 96, 90: 100}, 26_112),
        (("float32", 16, 4096, 512), (16, 128, 32), {80: 74, 90: 80}, 58_368),
        (("bfloat16", 4096, 4096, 4096), (128, 128, 64), {80: 254, 90: 254}, 107_520),
        (("bfloat16", 512, 512, 512), (64, 64, 64), {80: 114, 90: 114}, 73_728),
        (("bfloat16", 16, 4096, 512), (16, 64, 128), {80: 102, 90: 104}, 91_136),
        (("int8", 4096, 4096, 4096, "NT"), (128, 128, 128), {80: 250, 90: 254}, 110_592),
        (("float64", 4096, 4096, 4096), (64, 128, 16), {80: 246, 90: 240}, 81_408),
    ],
)
def test_each_tile_keeps_to_its_budget(product, tile, registers, shared_bytes, capability):
    (kernel,) = kernels(capability, *product)
    assert tuple(int(dict(kernel.macros)[f"TILE_{axis}"]) for axis in "MNK") == tile
    assert kernel.shared_bytes == shared_bytes
    used, local = usage(kernel, capability)
    assert used <= registers[capability] and local == 0


@pytest.mark.parametrize(
    ("product", "options", "files"),
    [
        (("float32", 4095, 4095, 4095), {}, "align ring_float32"),
        (("float16", 8192, 3072, 768, "NT"), {"activation": "gelu"}, "ring_tensor"),
        (("bfloat16", 64, 64, 100_000, "TN"), {"activation": "silu"}, "ring_tensor reduce"),
        (("float16", 1, 4096, 4096), {}, "rows"),
        (("float32", 4, 4096, 4096, "NT"), {"activation": "relu"}, "rows"),
        (("float64", 3, 64, 100_000), {}, "rows reduce"),
        (("float32", 4, 4, 4), {"count": 10_000}, "tiny"),
        (("bfloat16", 3, 5, 7), {"count": 10_000, "activation": "gelu_tanh"}, "tiny"),
    ],
)
def test_the_other_kernels_do_not_spill(product, options, files):
    found = kernels(90, *product, **options)
    assert [kernel.path.stem for kernel in found] == files.split()
    assert [usage(kernel, 90)[1] for kernel in found] == [0] * len(found)


def test_the_one_known_spill_does_not_grow():
    (kernel,) = kernels(80, "bfloat16", 4096, 4096, 4096, result="float32")
    assert usage(kernel, 80)[1] <= 16  # 12 bytes, in a frame of 16.
