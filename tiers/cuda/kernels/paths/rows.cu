// A few rows of a, times b. Each element of b is used only TILE_M times, so the work is to read
// b once, straight into registers, with enough loads under way to keep the memory busy.
//
// k must run through memory in a. Both operands are aligned to 16 bytes, and unless k runs through
// memory in b too, n is a whole number of vectors.
#include "epilogue.cuh"

using Element = ELEMENT;
constexpr int N = 16 / sizeof(Element);

// A thread takes LOADS vectors of b at a time, from neighbouring lines: a patch of DEEP x WIDE.
// The lanes of a warp lie LANES_DOWN along k by LANES_ACROSS along n, and the warps along k.
constexpr int DEEP = B_ALONG_K ? N : LOADS, WIDE = B_ALONG_K ? LOADS : N;
constexpr int LANES_ACROSS = TILE_N / WIDE, LANES_DOWN = 32 / LANES_ACROSS, WARPS = THREADS / 32;
static_assert(TILE_K == WARPS * LANES_DOWN * DEEP);

__device__ __forceinline__ const Element* at(const Stack& x, Index row, Index col) {
    return reinterpret_cast<const Element*>(address(x, row, col));
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
gemm(const __grid_constant__ Job job, int last_k) {
    __shared__ Sum warp_sums[WARPS][TILE_M][TILE_N];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int down = lane / LANES_ACROSS, x = lane % LANES_ACROSS * WIDE;
    // A product that is split along k is a batch, whose last item may be shorter.
    const int k = blockIdx.z + 1 < gridDim.z ? job.k : last_k;
    const Index left = Index(blockIdx.x) * TILE_N;

    // Past an edge a thread repeats the last row or column, and its sums are dropped.
    const Element *a[TILE_M], *b[LOADS];
#pragma unroll
    for (int i = 0; i < TILE_M; ++i) a[i] = at(job.a, min(Index(i), job.m - 1), 0);
#pragma unroll
    for (int v = 0; v < LOADS; ++v)
        b[v] = B_ALONG_K ? at(job.b, 0, min(left + x + v, job.n - 1))
                         : at(job.b, v, min(left + x, job.n - N));
    const Index k_step = B_ALONG_K ? 1 : job.b.row_stride / Index(sizeof(Element));

    Sum sums[TILE_M][WIDE] = {};
    int l = (warp * LANES_DOWN + down) * DEEP;
#pragma unroll 2
    for (; l + DEEP <= k; l += TILE_K) {
        Vector<Element, N> patch[LOADS];
#pragma unroll
        for (int v = 0; v < LOADS; ++v) patch[v] = ptx::load<N>(b[v] + l * k_step);
#pragma unroll
        for (int i = 0; i < TILE_M; ++i) {
            const auto row = ptx::load<DEEP>(a[i] + l);
#pragma unroll
            for (int d = 0; d < DEEP; ++d)
#pragma unroll
                for (int j = 0; j < WIDE; ++j)
                    sums[i][j] += Sum(row.at[d]) * Sum(B_ALONG_K ? patch[j].at[d] : patch[d].at[j]);
        }
    }
#pragma unroll 1
    for (; l < k; ++l)  // The end of k, which is less than a patch deep.
#pragma unroll
        for (int i = 0; i < TILE_M; ++i)
#pragma unroll
            for (int j = 0; j < WIDE; ++j)
                sums[i][j] += Sum(a[i][l]) * Sum(B_ALONG_K ? b[j][l] : b[0][l * k_step + j]);

    // Add up the lanes, and then the warps, always in the same order.
#pragma unroll
    for (int i = 0; i < TILE_M; ++i)
#pragma unroll
        for (int j = 0; j < WIDE; ++j) {
#pragma unroll
            for (int by = 1; by < LANES_DOWN; by *= 2)
                sums[i][j] += __shfl_xor_sync(~0u, sums[i][j], by * LANES_ACROSS);
            if (down == 0) warp_sums[warp][i][x + j] = sums[i][j];
        }
    __syncthreads();
    for (int e = threadIdx.x; e < job.m * TILE_N; e += THREADS) {
        Sum sum = 0;
#pragma unroll
        for (int w = 0; w < WARPS; ++w) sum += warp_sums[w][e / TILE_N][e % TILE_N];
        const Index row = e / TILE_N, col = left + e % TILE_N;
        if (col < job.n) finish_as<RESULT, 1>(job, row, col, &sum, job.alpha, ACTIVATION);
    }
}
