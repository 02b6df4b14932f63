// Step 7: Hopper's two engines. TMA copies a whole box into shared memory when one thread asks,
// and does the addresses, the swizzle and the edges. wgmma has four warps multiply 64 x 16 by
// 16 x 128 straight from there, so the operands never pass through registers. Read boxes.cuh first.
//
// A block loads, then multiplies, and never does both at once. Only the other block on its
// multiprocessor uses the tensor cores meanwhile. pipeline.cu mends that.
#include "boxes.cuh"

constexpr int BOXES = TILE_M / SIDE;
static_assert(TILE_N == TILE_M && THREADS == 128 * BOXES);  // A warpgroup for each box of a.

extern "C" __global__ void __launch_bounds__(THREADS, 2)
gemm(const __grid_constant__ Job job, const __grid_constant__ Maps maps) {
    __shared__ Box a[BOXES], b[BOXES];
    __shared__ ptx::Barrier full;  // Each phase ends when the next boxes have landed.

    const int top = blockIdx.y * TILE_M, left = blockIdx.x * TILE_N, item = blockIdx.z;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    if (threadIdx.x == 0) {
        ptx::init(full, 1);
        ptx::publish_shared();
    }

    float sums[TILE_N / 2] = {};
    for (int depth = 0, parity = 0; depth < int(job.k); depth += SIDE, parity ^= 1) {
        __syncthreads();  // Every thread has finished with the last boxes.
        if (threadIdx.x == 0) {
            ptx::arrive_expecting(full, sizeof(a) + sizeof(b));
            for (int i = 0; i < BOXES; ++i) {
                ptx::load_box(&a[i], maps.a, corner<A_ALONG_K>(top + i * SIDE, depth, item), full);
                ptx::load_box(&b[i], maps.b, corner<B_ALONG_K>(left + i * SIDE, depth, item), full);
            }
        }
        ptx::wait(full, parity);
        multiply(sums, a[warp / 4], b, true);
        ptx::wait_for_products<0>(sums);
    }

    // A lane has pairs of sums, in the same places as after mma.
#pragma unroll
    for (int i = 0; i < TILE_N / 2; i += 2) {
        const int row = top + 16 * warp + lane / 4 + i / 2 % 2 * 8;
        const int col = left + i / 4 * 8 + lane % 4 * 2;
        if (row >= int(job.m) || col >= int(job.n)) continue;
        if constexpr (QUICK) {
            const float bias[2] = {float(bias_at(job, col)), float(bias_at(job, col + 1))};
            Element* line = reinterpret_cast<Element*>(address(job.out, row, 0));
            *reinterpret_cast<unsigned*>(line + col) = finish_pair(job, &sums[i], bias);
        } else {
            finish(job, row, col, sums[i]);
            if (col + 1 < int(job.n)) finish(job, row, col + 1, sums[i + 1]);
        }
    }
}
