// The second launch of a product that was split along k: add up its parts, and finish. They are
// the batch of a, with rows padded to whole vectors. No atomics, so every run gives the same bits.
//
// A block is blockDim.x vectors of the result wide, and blockDim.y threads share the parts of each.
#include "epilogue.cuh"

constexpr int N = 16 / sizeof(Sum);

extern "C" __global__ void __launch_bounds__(THREADS)
gemm(const __grid_constant__ Job job, int parts) {
    __shared__ __align__(16) Sum shares[THREADS][N];
    const unsigned across = (job.n + N - 1) / N, nth = blockIdx.x * blockDim.x + threadIdx.x;
    const Index row = nth / across, col = nth % across * N;

    Vector<Sum, N> sums = {};
    const auto add = [&](const void* from) {
        const auto part = ptx::load<N>(static_cast<const Sum*>(from));
#pragma unroll
        for (int e = 0; e < N; ++e) sums.at[e] += part.at[e];
    };
    if (row < job.m)
#pragma unroll 4
        for (int z = threadIdx.y; z < parts; z += blockDim.y)
            add(address(job.a, row, col) + z * job.a.batch_stride);
    ptx::store(shares[threadIdx.y * blockDim.x + threadIdx.x], sums);
    __syncthreads();
    if (threadIdx.y || row >= job.m) return;
    for (int y = 1; y < blockDim.y; ++y) add(shares[y * blockDim.x + threadIdx.x]);

    if (finishes_vectors<RESULT, N>(job))
        return finish_as<RESULT, N>(job, row, col, sums.at, job.alpha, ACTIVATION);
#pragma unroll
    for (int e = 0; e < N; ++e)
        if (col + e < job.n)
            finish_as<RESULT, 1>(job, row, col + e, &sums.at[e], job.alpha, ACTIVATION);
}
