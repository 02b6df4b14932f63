"""A learner's own Hopper kernel on cudasim: what runs, and the words in which a bug is reported."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tiers import toolchain
from tiers.cudasim import KernelError, RawKernel, TensorMap, count_traffic
from tiers.learn.gpu import aligned

# y = x x^T, by a warpgroup in each of two blocks, and a warp that loads. Each block loads half of
# each box for both. `bug(NAME)` is true if that bug is planted, so one compilation serves them all.
CODE = """
#define bug(name) (planted == name)
struct alignas(1024) Box { unsigned short at[64][64]; };

extern "C" __global__ void __cluster_dims__(2, 1, 1)  // A { in a comment.
run(const __grid_constant__ ptx::TensorMap x, const __grid_constant__ ptx::TensorMap copy,
    float (*y)[128][32], int steps, int planted) {
    __shared__ Box box, outbox;
    __shared__ ptx::Barrier full, empty;
    const int t = threadIdx.x, rank = blockIdx.x % 2;
    if (t == 0 && !bug(no_init)) {
        ptx::init(full, 1);
        ptx::init(empty, bug(too_many_arrivals) ? 9 : 8);
    }
    if (bug(no_first_cluster_sync)) __syncthreads();
    else ptx::sync_cluster();

    if (t == 128) {
        for (int step = 0; step < steps; ++step) {
            if (!bug(no_wait_for_empty))
                ptx::wait(empty, bug(empty_parity_flipped) ? step % 2 : step % 2 ^ 1);
            ptx::arrive_expecting(full, bug(too_few_bytes) ? 4096 : 8192 + bug(too_many_bytes));
            ptx::multicast_box(box.at[32 * rank] + 8 * bug(misaligned_box), x,
                               {64 * step + bug(misaligned_corner), 32 * rank, 0}, full, 3);
            if (bug(peek)) y[0][0][0] = box.at[32 * rank][0];
        }
    } else if (t < 128) {
        float sums[32];
        for (int step = 0; step < steps; ++step) {
            if (!bug(no_wait_for_full))
                ptx::wait(full, bug(parity_stuck) ? 0 : bug(parity_is_step) ? step : step % 2);
            if (!bug(no_begin)) ptx::begin_products();
            const auto start = ptx::describe(&box, 8192, 1024) + (bug(own_descriptor) ? t : 0);
            if (!(bug(three_warps) && t >= 96))
                for (int l = 0; l < 8; l += 2)
                    ptx::wgmma<false, true, true>(sums, start + l, start + l, step || l);
            if (!bug(no_commit)) ptx::commit_products();
            if (bug(no_commit)) ptx::wait_for_products<0>(sums);
            if (bug(early_sum) || bug(no_commit)) y[rank][t][0] = sums[0];
            if (!bug(early_release)) ptx::wait_for_products<0>(sums);
            if (t % 32 < 2) ptx::arrive_in_block(empty, t % 32 + bug(no_such_block));
            ptx::wait_for_products<0>(sums);
        }
        for (int i = 0; i < 32; ++i) y[rank][t][i] = sums[i];

        if (t < 32 && rank == 0) {
            outbox.at[0][2 * t] = outbox.at[0][2 * t + 1] = t;
            if (!bug(no_publish)) ptx::publish_shared();
            if (!bug(no_syncwarp)) __syncwarp();
            if (ptx::elected()) ptx::store_box(copy, {0, 0, 0}, &outbox);
            if (bug(early_reuse)) outbox.at[0][2 * t] = 0;
            if (!bug(no_wait_for_stores)) ptx::wait_for_stores<0>();
        }
    }
    if (!bug(no_last_cluster_sync)) ptx::sync_cluster();
}
"""


def at(text):
    return rf"kernel\.cu:{CODE[: CODE.index(text)].count(chr(10)) + 1}\b"


DEADLOCK = r"(?s:.*)No thread can go on: a deadlock\.$"
BUGS = {
    "no_init": "wait for the barrier at byte 0 of full, which may not be ready. Is its init miss",
    "no_first_cluster_sync": r"of full in another block, which may not be ready.* sync_cluster\(\)",
    "no_last_cluster_sync": r"may have ended by then. Is a sync_cluster\(\) missing at the end",
    "no_such_block": "calls arrive for block 2 of a cluster of 2",
    # Missing waits.
    "no_wait_for_full": rf"load_box at {at('ptx::multicast')} into byte 0 of box, which the wgmma "
    rf"at {at('ptx::wgmma')} may .* before anything was there. Is a ptx::wait for the box missing",
    "peek": "reads byte 0 of box, which the load_box .* filling: .* Is a ptx::wait for its",
    "no_wait_for_empty": "already has the 1 that init asked for.* is a ptx::wait missing",
    "early_release": "which the wgmma at .* may still be reading: a race. Each warp must wait_for",
    "early_sum": rf"a sum that the wgmma at {at('ptx::wgmma')} .* Is a wait_for_products<0> miss",
    "no_commit": r"uses a sum .* Is a commit_products\(\), and then a wait_for_products",
    "no_publish": r"may not see what thread \(0, 0, 0\) wrote there. Is a publish_shared\(\) miss",
    "no_syncwarp": r"from byte 4 of outbox, which thread \(1, 0, 0\) writes with no barrier",
    "early_reuse": "writes byte 0 of outbox, which the store_box .* Is a wait_for_stores missing",
    "no_wait_for_stores": rf"ends while its store_box at {at('ptx::store_box')} may still be read",
    # Wrong phases.
    "parity_stuck": rf"The wait at {at('ptx::wait(full')} returned at once: phase 1 was under way, "
    "and parity 0 does not wait for that. Is the parity wrong",
    "parity_is_step": "with a parity of 2. A parity is the phase modulo 2",
    "empty_parity_flipped": rf"\(128, 0, 0\) .* waits at {at('ptx::wait(empty')} for phase 0 of .*"
    rf"empty, which has had 0 of its 8 arrivals. .* or is the parity wrong{DEADLOCK}",
    # Deadlocks, and counts that are wrong.
    "too_many_arrivals": f"has had 8 of its 9 arrivals. .* does init ask for too many{DEADLOCK}",
    "too_many_bytes": f"was told of 8193 bytes and has received 8192. Does arrive_exp{DEADLOCK}",
    "too_few_bytes": "can end before the box lands, after 4096 bytes. Does arrive_expecting",
    "three_warps": f"waits at the wgmma at .* for the rest of its warpgroup{DEADLOCK}",
    # Rules of the instructions.
    "no_begin": r"with no begin_products\(\) before it",
    "own_descriptor": r"\(1, 0, 0\) .* other operands than thread \(0, 0, 0\)",
    "misaligned_box": "a box at an address that is no multiple of 128",
    "misaligned_corner": "a corner with x = 1, which is no multiple of 8",
}
KERNEL = RawKernel(f"enum {{ none, {', '.join(BUGS)} }};" + CODE, "run")


def run(bug=None, grid=(2,)):
    x = aligned(np.random.default_rng(0).integers(-3, 4, (64, 192)).astype("f2"))
    copy, y = aligned(np.zeros((1, 64), "u2")), np.zeros((2, 128, 32), "f4")
    maps = TensorMap(x, lines=32), TensorMap(copy, lines=1, swizzle=False)
    KERNEL(grid, (160,), (*maps, y, 3, [None, *BUGS].index(bug)))
    return x, y, copy


def test_a_cluster_shares_its_boxes_and_multiplies_them():
    with count_traffic() as traffic:
        x, y, copy = run(grid=(4,))
    # Axes: the block, the warp, g and t of the lane, then j, the half and e of the register.
    sums = y.reshape(2, 4, 8, 4, 8, 2, 2).transpose(0, 1, 5, 2, 4, 3, 6).reshape(2, 64, 64)
    assert_array_equal(sums, [x.astype(int) @ x.astype(int).T] * 2)
    assert_array_equal(copy[0], np.arange(64) // 2)
    # Each of two clusters reads x once, in six boxes, and stores one line.
    assert (traffic.loaded_bytes, traffic.load_sectors) == (2 * x.nbytes, 2 * x.nbytes // 32)
    assert (traffic.loads, traffic.bulk_copies, traffic.mmas) == (0, 14, 4 * 4 * 12)


def uses_clang():
    return b"clang" in subprocess.check_output([*toolchain.command("C++"), "--version"])


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_is_reported_and_the_next_launch_works(bug):
    if bug in ("early_sum", "no_commit") and uses_clang():
        pytest.skip("clang hides reads of a thread's own stack: see the next test")
    with pytest.raises(KernelError, match=BUGS[bug]):
        run(bug)
    run()


UNSEEN = """
UNCHECKED __noinline__ float unseen(const float* sums) { return sums[0]; }
extern "C" __global__ void run(float* y, int wait) {
    __shared__ __align__(1024) int zeros[16][128];
    for (int i = 0; i < 16; ++i) zeros[i][threadIdx.x] = 0;
    ptx::publish_shared();
    __syncthreads();
    const auto start = ptx::describe(zeros, 8192, 1024);
    float sums[32] = {5};
    ptx::begin_products();
    ptx::wgmma<false, true, true>(sums, start, start, true);
    ptx::commit_products();
    y[0] = unseen(sums);
    if (wait) ptx::wait_for_products<0>(sums);
    y[1] = unseen(sums);
}"""


def test_sums_are_nan_until_the_wait_even_if_the_compiler_hides_their_use():
    y = np.zeros(2, np.float32)
    RawKernel(UNSEEN, "run")((1,), (128,), (y, 1))
    assert_array_equal(y, [np.nan, 5])
    with pytest.raises(KernelError, match=r"ends while the wgmma .* wait_for_products<0> missing"):
        RawKernel(UNSEEN, "run")((1,), (128,), (y, 0))


def test_the_grid_is_made_of_whole_clusters():
    with pytest.raises(KernelError, match=r"no whole number of clusters of \(2, 1, 1\)"):
        run(grid=(3,))


HAND_OVER = """
extern __shared__ float handed[];
extern "C" __global__ void run(const __grid_constant__ ptx::TensorMap map, float* y, int parity) {
    __shared__ ptx::Barrier ready;
    if (threadIdx.x == 0) ptx::init(ready, 32);
    __syncthreads();
    if (threadIdx.x >= 32) {
        handed[threadIdx.x - 32] = threadIdx.x;
        ptx::arrive(ready);
    } else if (parity < 2) {
        ptx::wait(ready, parity);
        y[threadIdx.x] = handed[31 - threadIdx.x];
    } else if (threadIdx.x == 0) {
        ptx::load_box(handed + 32, map, {0, 0, 0}, ready);
    }
}"""


def hand_over(parity, shared_mem=256, tensor_map=None, limit=48 << 10):
    kernel, y = RawKernel(HAND_OVER, "run"), np.zeros(32, "f4")
    kernel.max_dynamic_shared_size_bytes = limit
    tensor_map = TensorMap(aligned(np.ones((1, 8), "f2")), 1) if tensor_map is None else tensor_map
    kernel((1,), (64,), (tensor_map, y, parity), shared_mem=shared_mem)
    return y


def test_a_barrier_orders_plain_loads_and_stores_too():
    assert_array_equal(hand_over(0), np.arange(63, 31, -1))
    with pytest.raises(KernelError, match=r"\(31, 0, 0\) reads .* phase 0 .* Is the parity wrong"):
        hand_over(1)


def test_a_box_needs_room_and_a_real_map():
    with pytest.raises(KernelError, match=r"load_box .* is outside its arrays"):
        hand_over(2, shared_mem=255)
    with pytest.raises(KernelError, match=r"a tensor map that is no cudasim\.TensorMap"):
        hand_over(2, tensor_map=np.zeros(1, "V128"))


def test_more_than_48_kb_must_be_asked_for_as_in_cupy():
    with pytest.raises(ValueError, match="set the kernel's max_dynamic_shared_size_bytes"):
        hand_over(0, shared_mem=(48 << 10) + 1)
    assert_array_equal(hand_over(0, 226 << 10, limit=226 << 10), np.arange(63, 31, -1))
    with pytest.raises(KernelError, match=r"declares ready, which makes 8 bytes .* limit is 0"):
        hand_over(0, 227 << 10, limit=227 << 10)
    with pytest.raises(ValueError, match="from 0 to 232448"):
        hand_over(0, 228 << 10, limit=228 << 10)


MATRIX = aligned(np.zeros((8, 16), "f2"))


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((MATRIX.astype("f4"),), TypeError, "16-bit dtype, not float32"),
        (([[1]],), TypeError, "not list"),
        ((MATRIX[0],), ValueError, r"2 or 3 axes, none empty, not \(16,\)"),
        ((MATRIX[:0],), ValueError, "none empty"),
        ((MATRIX, 257), ValueError, "from 1 to 256 lines"),
        ((MATRIX.T,), ValueError, r"strides \(2, 32\)"),
        ((MATRIX[:, 1:],), ValueError, "begins 2 bytes past"),
        ((MATRIX.reshape(32, 4),), ValueError, r"strides \(8, 2\)"),
    ],
)
def test_a_tensor_map_refuses_what_tma_cannot_address(args, error, message):
    with pytest.raises(error, match=message):
        TensorMap(*args)
