"""A learner's own kernel on cudasim: what runs, what is reported, and what is counted."""

import _thread
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tiers.cudasim import KernelError, RawKernel, Traffic, compiler, count_traffic
from tiers.cudasim.trace import trace_requests
from tiers.gpu import nvrtc

# One source, and so one compilation, holds many small kernels.
CASES = {
    "copy": "y[t] = x[t * n];",
    "reverse": """
        __shared__ float first[64], second[2][32];  // __shared__ in a comment; no declaration
        first[t] = x[t];
        __syncthreads();
        second[t / 32][t % 32] = first[63 - t];
        y[t] = second[t / 32][t % 32];""",
    "dynamic": "extern __shared__ float s[]; s[t] = x[t]; __syncthreads(); y[t] = s[n - t];",
    "banks": "static __shared__ float s[2048]; s[t * n] = 1;",
    "vector": "reinterpret_cast<float4*>(y)[t] = *reinterpret_cast<const float4*>(x + 4 * t + n);",
    "shuffle": """
        float sum = x[t];
        for (int by = 16; by; by /= 2) sum += __shfl_down_sync(~0u, sum, by);
        if (t % 32 == 0) atomicAdd(y, sum);""",
    "lanes": """
        y[4 * t] = __shfl_sync(~0u, t, 3, 8), y[4 * t + 1] = __shfl_up_sync(~0u, t, 2);
        y[4 * t + 2] = __shfl_xor_sync(~0u, t, 1), y[4 * t + 3] = table[t % 2];""",
    "neighbour": "__shared__ float s[64]; s[t] = x[t]; __syncwarp(); y[t] = s[t ^ n];",
    "unwritten": "__shared__ float s[64]; if (blockIdx.x == 0) s[t] = 1; y[t] = s[t * n];",
    "indices": """
        const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + t;
        y[block * n + thread] = 100 * block + thread;""",
    "returns": "if (t == n) return;\n__syncthreads();",
    "diverges": "if (t < n) __syncthreads();\nelse __syncthreads();",
    "half_a_warp": "if (t < 16) __syncwarp();\n__syncthreads();",
    "overwrites": "__shared__ float s[1]; s[0] = t; y[t] = s[n];",
    "scribbles": "const_cast<float*>(x)[t] = 1;",
    "too_much": "__shared__ float s[12 * 1024 + 1]; s[t] = 1;",
    "endless": "while (*static_cast<const volatile float*>(x) == 0) {}",
}
SOURCE = "__constant__ float table[2] = {5, 7};\n"
SOURCE += "".join(
    f"__device__ void {name}(const float* x, float* y, int n, int t) {{ {body} }}\n"
    for name, body in CASES.items()
)
SOURCE += 'extern "C" __global__ void any(int which, const float* x, float* y, int n) {\n'
SOURCE += "".join(
    f"if (which == {i}) {name}(x, y, n, threadIdx.x);\n" for i, name in enumerate(CASES)
)
SOURCE += "}"
ANY = RawKernel(SOURCE, "any")


def run(name, n=1, *, size=64, grid=(1,), block=(64,), **options):
    """Return y. Both arrays begin at a multiple of 32 bytes, and x counts up from 0."""
    x, y = (z[-z.ctypes.data % 32 // 4 :][:size] for z in np.zeros((2, size + 1000), np.float32))
    x[:] = np.arange(size)
    x.flags.writeable = False
    ANY(grid, block, (list(CASES).index(name), x, y, np.int32(n)), **options)
    return y


def test_threads_meet_at_a_barrier():
    assert_array_equal(run("reverse"), np.arange(64)[::-1])
    assert_array_equal(run("dynamic", 63, shared_mem=256), np.arange(64)[::-1])


def test_indices_run_in_three_dimensions():
    y = run("indices", 24, size=24 * 12, grid=(2, 3, 2), block=(4, 3, 2))
    assert_array_equal(y.reshape(12, 24), 100 * np.arange(12)[:, None] + np.arange(24))


def test_lanes_shuffle():
    assert run("shuffle")[0] == np.arange(64).sum()
    t = np.arange(64)
    expected = [t // 8 * 8 + 3, np.where(t % 32 < 2, t, t - 2), t ^ 1, 5 + t % 2 * 2]
    assert_array_equal(run("lanes", size=256).reshape(64, 4).T, expected)


def test_syncwarp_orders_a_warp_and_no_more():
    assert_array_equal(run("neighbour", 1), np.arange(64) ^ 1)
    with pytest.raises(KernelError, match="a race"):
        run("neighbour", 32)


def test_each_block_starts_with_nan_in_shared_memory():
    assert np.isnan(run("unwritten", grid=(2,))).all()


def line_of(text):
    return SOURCE[: SOURCE.index(text)].count("\n") + 1


@pytest.mark.parametrize(
    ("name", "n", "options", "message"),
    [
        ("returns", 5, {}, rf"\(5, 0, 0\) .* barrier at kernel.cu:{line_of('== n) return') + 1},"),
        ("diverges", 40, {}, rf"\(40, 0, 0\) .* it waits at kernel.cu:{line_of('else __sync')}\."),
        ("half_a_warp", 0, {}, "waits at __syncwarp, which lane 16 of its warp never reaches"),
        (
            "overwrites",
            0,
            {},
            r"\(1, 0, 0\) .* writes byte 0 of s, which thread \(0, 0, 0\) writes",
        ),
        ("copy", 2, {}, r"\(32, 0, 0\) .* reads 4 bytes .* byte 256 of args\[1\], which has 256"),
        ("copy", -1, {}, r"at byte -4 of args\[1\]"),
        ("copy", 2**30, {}, "outside its arrays"),
        ("copy", 0, {"size": 63}, r"writes 4 bytes .* args\[2\]"),
        ("banks", 64, {}, "at byte 8192 of s, which has 8192"),
        ("dynamic", 63, {"shared_mem": 252}, "extern __shared__ array, which has 252"),
        ("vector", 1, {"size": 300}, "reads 16 bytes at an address that is no multiple of 16"),
        ("scribbles", 0, {}, r"writes to args\[1\], which is read-only"),
        ("too_much", 0, {}, "49156 bytes of __shared__ variables. The limit is 49152"),
    ],
)
def test_a_fault_is_reported_and_the_next_launch_works(name, n, options, message):
    with pytest.raises(KernelError, match=message):
        run(name, n, **options)
    assert_array_equal(run("reverse"), np.arange(64)[::-1])


@pytest.mark.parametrize(("stride", "sectors"), [(0, 1), (1, 4), (2, 8), (8, 32), (9, 32)])
def test_sectors_follow_the_stride(stride, sectors):
    with count_traffic() as traffic:
        run("copy", stride, size=600)
    expected = {"loaded_bytes": 256, "stored_bytes": 256, "store_sectors": 8}
    assert traffic == Traffic(loads=64, stores=64, load_sectors=2 * sectors, **expected)


@pytest.mark.parametrize(("stride", "ways"), [(1, 1), (2, 2), (3, 1), (32, 32), (33, 1)])
def test_bank_conflicts_follow_the_stride(stride, ways):
    with count_traffic() as traffic:
        run("banks", stride, block=(32,))
    assert traffic == Traffic(shared_stores=32, bank_conflicts=ways - 1)


def test_a_vector_is_one_access_and_counts_nest():
    with count_traffic() as outer:
        run("reverse")
        with count_traffic() as inner:
            assert_array_equal(run("vector", 0, size=256), np.arange(256))
    run("reverse")
    assert (inner.loads, inner.loaded_bytes, inner.stores, inner.barriers) == (64, 1024, 64, 0)
    assert (outer.loads, outer.barriers) == (128, 1)


def test_the_trace_has_each_warps_requests_even_after_a_fault():
    with trace_requests() as requests:
        run("banks", 2, grid=(2,), block=(40,))
    assert [(x.block, x.warp, x.cost) for x in requests] == [
        (0, 0, 1),
        (0, 1, 0),
        (1, 0, 1),
        (1, 1, 0),
    ]
    assert requests[1][:5] == ("s", True, True, 4, (*range(256, 320, 8), *[-1] * 24))

    with trace_requests() as requests, pytest.raises(KernelError, match="outside its arrays"):
        run("copy", 3)
    assert [(x.array, x.store) for x in requests] == [("args[1]", False), ("args[2]", True)]
    assert requests[0].offsets == (*range(0, 256, 12), *[-1] * 10)


def test_ctrl_c_stops_an_endless_kernel():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    run("reverse")
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, _thread.interrupt_main).start()
            run("endless")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert_array_equal(run("reverse"), np.arange(64)[::-1])


def test_python_threads_take_turns():
    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(lambda _: run("reverse", grid=(20,)), range(16)):
            assert_array_equal(y, np.arange(64)[::-1])


SCALE = """
template <typename T> __global__ void scale(T* __restrict__ x, const T by) {
    __shared__ T kept[SIZE];
    kept[threadIdx.x] = x[threadIdx.x] * by;
    __syncthreads();
    x[threadIdx.x] = kept[SIZE - 1 - threadIdx.x];
}"""
FLOATS = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("grid", "block", "args", "error", "message"),
    [
        ((1,), (4,), (FLOATS,), TypeError, "takes 2 arguments, but got 1"),
        ((1,), (4,), (FLOATS, 2.0), TypeError, r"float32, not float. Pass numpy.float32\("),
        ((1,), (4,), (FLOATS, np.int32(2)), TypeError, "must be float32, not int32"),
        ((1,), (4,), (np.ones(4), FLOATS[0]), TypeError, "of float32, not an array of float64"),
        ((1,), (4,), (np.ones(4, "i4"), FLOATS[0]), TypeError, "not an array of int32"),
        ((1,), (4,), ([1.0], FLOATS[0]), TypeError, "an array of float32, not list"),
        (
            1,
            (4,),
            (FLOATS, FLOATS[0]),
            TypeError,
            "grid must be a tuple of one to three sizes, not 1",
        ),
        ((0,), (4,), (FLOATS, FLOATS[0]), ValueError, r"the grid \(0,\) must lie between"),
        ((1, 65_536), (4,), (FLOATS, FLOATS[0]), ValueError, "65535"),
        ((1,), (64, 32), (FLOATS, FLOATS[0]), ValueError, "more than 1024 threads"),
    ],
)
def test_a_bad_launch_is_refused(grid, block, args, error, message):
    with pytest.raises(error, match=message):
        RawKernel(SCALE, "scale<float>", ("-DSIZE=4", "--use_fast_math"))(grid, block, args)
    assert_array_equal(FLOATS, 1)


def test_a_compile_error_has_the_learners_line_numbers():
    with pytest.raises(KernelError, match=r"kernel.cu:3:.*SIZE"):
        RawKernel(SCALE, "scale<float>")((1,), (4,), ())
    with pytest.raises(KernelError, match=r"the name of the kernel.*nowhere"):
        RawKernel("", "nowhere")((1,), (4,), ())
    with pytest.raises(KernelError, match="SHARED_VARIABLES_INSIDE_A_FUNCTION"):
        RawKernel("__shared__ int s; __global__ void f() {}", "f")((1,), (4,), ())


@pytest.mark.skipif(sys.platform != "linux", reason="it is the rule on Linux")
@pytest.mark.parametrize("relative", [False, True])
def test_the_cache_follows_xdg_cache_home_unless_it_is_relative(relative, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", "named" if relative else str(tmp_path / "named"))
    folder = compiler._cache_folder()
    assert folder.is_dir() and folder.parts[-2:] == ("gemm-tiers", "cudasim")
    assert nvrtc.cache_folder() == folder.with_name("cuda")
    assert [x.name for x in tmp_path.iterdir()] == ["home" if relative else "named"]


@pytest.mark.parametrize(
    ("machine", "why"), [("arm64", None), ("AMD64", None), ("riscv64", "not riscv64")]
)
def test_it_says_where_it_cannot_run(machine, why, monkeypatch):
    monkeypatch.setattr(compiler.platform, "machine", lambda: machine)
    assert why in compiler.missing() if why else compiler.missing() is None


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it moves the cache as Linux does")
@pytest.mark.parametrize("cxx", [name for name in ("g++", "clang++") if shutil.which(name)])
def test_processes_that_race_to_fill_the_cache_agree(cxx, tmp_path):
    script = """
import numpy as np, tiers.cudasim
tiers.cudasim.compiler.runtime()
input("ready\\n")
print(tiers.gemm(*np.ones((2, 9, 9), "f"), tier="cudasim:shared").sum())"""
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "CXX": cxx}

    def start():
        """Let it get as far as the kernel, so that only the first compiles the runtime."""
        child = subprocess.Popen([sys.executable, "-c", script], env=env, stdin=PIPE, stdout=PIPE)
        assert child.stdout.readline() == b"ready\n"
        return child

    def race(*children):
        for child in children:
            os.write(child.stdin.fileno(), b"go\n")
        return [child.communicate()[0] for child in children]

    assert race(start(), start(), start()) == [b"729.0\n"] * 3
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*/*")}
    assert [path.suffix for path in written] == [".so", ".so"]  # The runtime and the kernel.
    assert race(start()) == [b"729.0\n"]
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*/*")}
