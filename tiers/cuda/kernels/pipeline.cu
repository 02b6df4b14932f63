// Step 8: keep the tensor cores busy. It adds four ideas to wgmma.cu. Read `gemm`, at the end,
// first, and then `produce` and `consume`.
//
// 1. The warps take different jobs: a producer only asks TMA for boxes, and consumers only multiply
//    them. Between them is a ring of STAGES stages, each with a barrier that says "full" and one
//    that says "empty".
// 2. There is one block for each multiprocessor, and it takes tile after tile. So the producer is
//    already loading the next tile while the consumers finish the last.
// 3. A cluster is a few blocks that can reach each other's shared memory. They take tiles in one
//    column, and each box of b is loaded once for all of them.
// 4. The result leaves through shared memory, from where TMA stores it in the background.
#include "boxes.cuh"

constexpr int A_BOXES = TILE_M / SIDE, B_BOXES = TILE_N / SIDE;
constexpr int CONSUMERS = 4 * A_BOXES;  // Warps: a warpgroup for each box of a.
static_assert(THREADS == 32 * (CONSUMERS + 1) && B_BOXES % CLUSTER == 0 && B_BOXES % OUTBOXES == 0);

struct Stage {
    Box a[A_BOXES], b[B_BOXES];
};

// An outbox holds 16 x 64 finished elements of one warp, until TMA has stored them.
using Outbox = Lines<16>;

struct Shared {
    Stage stages[STAGES];
    Outbox outboxes[CONSUMERS][OUTBOXES];
    ptx::Barrier full[STAGES], empty[STAGES];
};
static_assert(sizeof(Shared) == SHARED_BYTES);

// A place in the ring. Each lap of the ring is one phase of every stage's barriers.
struct Cursor {
    unsigned stage = 0, parity = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

struct Tile {
    int top, left, item;
};

// Call `work` on each of this block's tiles, among those of `items` items of the batch. A cluster
// takes CLUSTER tiles, one above the other. The order runs down a band of 2048 rows before it moves
// right, so the tiles that are under way at one time form a square, and share operands in L2.
template <typename Work>
__device__ __forceinline__ void for_each_tile(const Job& job, unsigned items, Work work) {
    constexpr unsigned BAND = 2048 / (CLUSTER * TILE_M);
    const unsigned rows = unsigned(job.m - 1) / (CLUSTER * TILE_M) + 1;
    const unsigned cols = unsigned(job.n - 1) / TILE_N + 1;
    for (unsigned t = blockIdx.x / CLUSTER; t < items * rows * cols; t += gridDim.x / CLUSTER) {
        // `finish` takes the item from the grid's z, so with it each block keeps to one item.
        const unsigned item = QUICK ? t / (rows * cols) : blockIdx.z, in_item = t % (rows * cols);
        const unsigned first = in_item / (BAND * cols) * BAND, in_band = in_item % (BAND * cols);
        const unsigned height = min(rows - first, BAND);
        const unsigned row = (first + in_band % height) * CLUSTER + blockIdx.x % CLUSTER;
        work(Tile{int(row * TILE_M), int(in_band / height * TILE_N), int(item)});
    }
}

// One thread fills each stage as soon as it is empty.
__device__ __forceinline__ void produce(const Job& job, const Maps& maps, int items,
                                        Shared& shared) {
    Cursor now;
    for_each_tile(job, items, [&](Tile tile) {
        for (int depth = 0; depth < int(job.k); depth += SIDE, now.advance()) {
            Stage& stage = shared.stages[now.stage];
            ptx::Barrier& full = shared.full[now.stage];
            // This waits for the lap before, so in the first lap it returns at once.
            ptx::wait(shared.empty[now.stage], now.parity ^ 1);
            ptx::arrive_expecting(full, sizeof(Stage));
#pragma unroll
            for (int i = 0; i < A_BOXES; ++i) {
                const auto at = corner<A_ALONG_K>(tile.top + i * SIDE, depth, tile.item);
                ptx::load_box(&stage.a[i], maps.a, at, full);
            }
            // The blocks of a cluster need the same boxes of b, so each loads its share for all.
#pragma unroll
            for (int j = 0; j < B_BOXES / CLUSTER; ++j) {
                const int i = j * CLUSTER + blockIdx.x % CLUSTER;
                const auto at = corner<B_ALONG_K>(tile.left + i * SIDE, depth, tile.item);
                if (CLUSTER == 1) ptx::load_box(&stage.b[i], maps.b, at, full);
                else ptx::multicast_box(&stage.b[i], maps.b, at, full, (1 << CLUSTER) - 1);
            }
        }
    });
}

// A warp finishes 16 x 64 sums, and leaves them in an outbox for TMA to store at the corner `at`.
// Lane l has the bias of columns 2l and 2l + 1.
__device__ __forceinline__ void send(const Job& job, const Maps& maps, const float* sums,
                                     const BIAS (&bias)[2], Outbox& outbox, ptx::Corner at) {
    const unsigned lane = threadIdx.x % 32;
    unsigned pairs[16];
#pragma unroll
    for (int j = 0; j < 8; ++j) {
        float mine[2] = {};
        if constexpr (BIASED)
            for (int e = 0; e < 2; ++e)
                mine[e] = __shfl_sync(~0u, float(bias[e]), 4 * j + lane % 4);
        pairs[2 * j] = finish_pair(job, &sums[4 * j], mine);
        pairs[2 * j + 1] = finish_pair(job, &sums[4 * j + 2], mine);
    }

    ptx::wait_for_stores<OUTBOXES - 1>();  // TMA has read what this outbox held before.
    __syncwarp();
#pragma unroll
    for (int j = 0; j < 4; ++j)
        ptx::store_matrices(outbox.at(lane % 16, 16 * j + lane / 16 * 8), &pairs[4 * j]);
    ptx::publish_shared();
    __syncwarp();
    if (ptx::elected()) ptx::store_box(maps.out, at, &outbox);
}

// The same for a job that is not QUICK. That includes rows that end inside a piece of 16 bytes,
// which TMA would overrun. The sums pass through the warp's outboxes, so that neighbouring lanes
// finish neighbouring elements.
__device__ __forceinline__ void send_by_lanes(const Job& job, const float* sums, Outbox* outboxes,
                                              ptx::Corner at) {
    static_assert(OUTBOXES * sizeof(Outbox) >= 16 * SIDE * sizeof(float));
    const int lane = threadIdx.x % 32;
    const auto place = [&](int y, int x) {  // The swizzle avoids bank conflicts.
        return reinterpret_cast<float*>(outboxes) + y * SIDE + (x ^ y % 4 * 8);
    };
#pragma unroll
    for (int i = 0; i < 32; i += 2)
        ptx::store(place(lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2),
                   ptx::Vector<float, 2>{sums[i], sums[i + 1]});
    __syncwarp();  // The sums are all there.
    const int rows = min(16, int(job.m) - at.y), cols = min(SIDE, int(job.n) - at.x);
#pragma unroll 1
    for (int y = 0; y < rows; ++y)
#pragma unroll 1
        for (int x = lane; x < cols; x += 32) finish(job, at.y + y, at.x + x, *place(y, x));
    __syncwarp();  // Every lane has finished with them.
}

// A warp multiplies each stage as soon as it is full, with the rest of its warpgroup.
__device__ __forceinline__ void consume(const Job& job, const Maps& maps, int items, Shared& shared,
                                        int warp) {
    const unsigned lane = threadIdx.x % 32;
    // Every producer of the cluster writes into this stage, so each must hear that it is empty.
    const auto release = [&](unsigned stage) {
        if (lane < CLUSTER) ptx::arrive_in_block(shared.empty[stage], lane);
    };

    Cursor now;
    for_each_tile(job, items, [&](Tile tile) {
        // The bias is asked for now, so that it has come by the time the sums are ready.
        // Loading it afterwards cost 7% on an H200.
        BIAS bias[B_BOXES][2];
#pragma unroll
        for (int i = 0; i < 2 * B_BOXES; ++i)
            bias[i / 2][i % 2] = bias_at(job, tile.left + i / 2 * SIDE + 2 * lane + i % 2);

        float sums[TILE_N / 2];
        unsigned last;
        for (int depth = 0; depth < int(job.k); depth += SIDE, now.advance()) {
            const Stage& stage = shared.stages[now.stage];
            ptx::wait(shared.full[now.stage], now.parity);
            multiply(sums, stage.a[warp / 4], stage.b, depth > 0);
            // One group stays under way, so the tensor cores have work while we go round the loop.
            ptx::wait_for_products<1>(sums);
            if (depth > 0) release(last);
            last = now.stage;
        }
        ptx::wait_for_products<0>(sums);
        release(last);

        Outbox* outboxes = shared.outboxes[warp];
#pragma unroll
        for (int i = 0; i < B_BOXES; ++i) {
            const ptx::Corner at = {tile.left + i * SIDE, tile.top + 16 * warp, tile.item};
            if (QUICK) send(job, maps, &sums[32 * i], bias[i], outboxes[i % OUTBOXES], at);
            else send_by_lanes(job, &sums[32 * i], outboxes, at);
        }
    });
    ptx::wait_for_stores<0>();
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) __cluster_dims__(CLUSTER, 1, 1)
gemm(const __grid_constant__ Job job, const __grid_constant__ Maps maps, int items) {
    extern __shared__ __align__(1024) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    // The shuffle shows the compiler that all the lanes agree, and so do their descriptors.
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);

    if (threadIdx.x == 0) {
        for (int stage = 0; stage < STAGES; ++stage) {
            ptx::init(shared.full[stage], 1);
            ptx::init(shared.empty[stage], CLUSTER * CONSUMERS);
        }
        ptx::publish_shared();
    }
    ptx::sync_cluster();  // Every block's barriers are ready.

    if (warp < CONSUMERS) consume(job, maps, items, shared, warp);
    else if (ptx::elected()) produce(job, maps, items, shared);

    ptx::sync_cluster();  // No block may leave while another can still arrive at its barriers.
}
