// A batch of tiny matrices. A block for each would be nearly empty, so here a tile belongs to one
// thread, and threads are numbered straight through the batch. They share operands through the L1
// cache. With TILE_N = 1 it takes any strides. Otherwise all rows must be made of aligned vectors.
#include "epilogue.cuh"

using Element = ELEMENT;
constexpr int N = TILE_N;

extern "C" __global__ void __launch_bounds__(THREADS)
gemm(Job job, int count) {
    const unsigned across = unsigned(job.n) / N, down = (unsigned(job.m) + TILE_M - 1) / TILE_M;
    const unsigned nth = blockIdx.x * THREADS + threadIdx.x, item = nth / across / down;
    const int left = nth % across * N, top = nth / across % down * TILE_M, m = job.m, k = job.k;
    if (item >= count) return;
    const auto move = [&](Stack& x) { x.data += item * x.batch_stride; };
    move(job.a), move(job.b), move(job.c), move(job.bias), move(job.out);
    const auto load = [](const Stack& x, int row, int col) {
        return ptx::load<N>(reinterpret_cast<const Element*>(address(x, row, col)));
    };

    Sum sums[TILE_M][N] = {};
    for (int l = 0; l < k; l += N) {
        Vector<Element, N> b[N];
#pragma unroll
        for (int d = 0; d < N; ++d) b[d] = load(job.b, l + d, left);
#pragma unroll
        for (int i = 0; i < TILE_M; ++i) {
            const auto a = load(job.a, min(top + i, m - 1), l);
#pragma unroll
            for (int d = 0; d < N; ++d)
#pragma unroll
                for (int j = 0; j < N; ++j) sums[i][j] += Sum(a.at[d]) * Sum(b[d].at[j]);
        }
    }
#pragma unroll
    for (int i = 0; i < TILE_M; ++i)
        if (top + i < m) finish_as<RESULT, N>(job, top + i, left, sums[i], job.alpha, ACTIVATION);
}
