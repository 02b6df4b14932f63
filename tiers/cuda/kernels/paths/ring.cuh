// The main loop of ring_float32.cu and ring_tensor.cu. As in tensor.cu, tiles are copied ahead into
// a ring of STAGES stages in shared memory. Here the copies also fill the edges with zeros, and
// registers are loaded one slice ahead: a slice is as much of k as one round of multiplying takes.
//
// The rows or the columns of each operand must be contiguous and aligned.
// tiers/cuda/paths/ring.py sees to that, and its `Ring` explains the macros.
#pragma once
#include "epilogue.cuh"

using Element = ELEMENT;
constexpr int WARPS_ACROSS = TILE_N / WARP_N, WARPS = TILE_M / WARP_M * WARPS_ACROSS;
static_assert(THREADS == 32 * WARPS);

// A block's panel: WIDTH rows of a, or WIDTH columns of b. A line is a run of neighbours in memory.
template <int WIDTH, bool ALONG_K>
struct Panel {
    static constexpr int SIZE = sizeof(Element);
    // float32 wants k to run down its tiles, so lines along k are transposed, a word at a time.
    static constexpr bool TRANSPOSE = ALONG_K && SIZE == 4;
    static constexpr int N = TRANSPOSE ? 1 : 16 / SIZE;
    static constexpr int LINES = ALONG_K ? WIDTH : TILE_K, LENGTH = ALONG_K ? TILE_K : WIDTH;
    static constexpr int PER_LINE = TRANSPOSE ? 8 : LENGTH / N, AT_ONCE = THREADS / PER_LINE;
    static_assert(THREADS % PER_LINE == 0 && (LINES < AT_ONCE || LINES % AT_ONCE == 0));

    struct Tile {
        // The padding puts neighbouring lines into different banks.
        static constexpr int PADDING = N < 4 ? 4 : N;
        Element elements[TRANSPOSE ? LENGTH : LINES][(TRANSPOSE ? LINES : LENGTH) + PADDING];

        __device__ Element* at(unsigned line, unsigned offset) {
            return TRANSPOSE ? &elements[offset][line] : &elements[line][offset];
        }
    };

    const unsigned line = threadIdx.x / PER_LINE, offset = threadIdx.x % PER_LINE * N;
    const int width;     // How much of WIDTH lies inside the operand.
    const Index stride;  // From line to line.
    const char* next;    // Where this thread's copies of the next tile begin.

    __device__ Panel(const char* start, Index width_stride, Index k_stride, Index width)
        : width(min(width, Index(WIDTH))), stride(ALONG_K ? width_stride : k_stride),
          next(start + line * stride + offset * SIZE) {}

    // Copy this thread's share of a line, of which `length` elements lie inside the operand.
    template <bool WHOLE>
    __device__ void copy_line(Tile& tile, unsigned to, const char* from, int length) {
#pragma unroll
        for (int e = 0; e < LENGTH; e += PER_LINE * N) {
            const int bytes = (WHOLE ? N : max(0, min(length - int(offset) - e, N))) * SIZE;
            if (TRANSPOSE) ptx::copy_word_async(tile.at(to, offset + e), from + e * SIZE, bytes);
            else if (WHOLE) ptx::copy_async(tile.at(to, offset), from);
            else ptx::copy_async(tile.at(to, offset), from, bytes);
        }
    }

    // Start one of PORTIONS parts of the copy of a tile. What lies outside the operand becomes 0.
    __device__ void copy(Tile& tile, int depth, int portion, bool surely_whole) {
        constexpr int SHARE = (LINES + AT_ONCE - 1) / AT_ONCE;
        const int begin = portion * SHARE / PORTIONS, end = (portion + 1) * SHARE / PORTIONS;
        if (LINES < AT_ONCE && line >= LINES) return;
        const char* from = next + begin * AT_ONCE * stride;
        if (surely_whole || (width == WIDTH && depth >= TILE_K)) {
#pragma unroll
            for (int v = begin; v < end; ++v, from += AT_ONCE * stride)
                copy_line<true>(tile, line + v * AT_ONCE, from, LENGTH);
        } else if (depth > 0) {
            const int lines = ALONG_K ? width : depth, length = ALONG_K ? depth : width;
#pragma unroll 1  // Unrolled, this loop spills registers.
            for (int v = begin; v < end; ++v, from += AT_ONCE * stride) {
                const int to = line + v * AT_ONCE;
                copy_line<false>(tile, to, from, to < lines ? length : 0);
            }
        }
        if (portion == PORTIONS - 1) next += TILE_K * (ALONG_K ? SIZE : stride);
    }
};

using PanelA = Panel<TILE_M, A_ALONG_K>;
using PanelB = Panel<TILE_N, B_ALONG_K>;

struct alignas(16) Stage {
    PanelA::Tile a;
    PanelB::Tile b;
};
static_assert(STAGES * sizeof(Stage) <= SHARED_BYTES);

constexpr unsigned GROUP = 8;

// The corner of this block's tile. Blocks start in the order of their numbers. If they go down
// GROUP rows of tiles before going across, those that run together share panels in the L2 cache.
struct Corner {
    Index top, left;

    __device__ Corner() {
        const unsigned first = blockIdx.y / GROUP * GROUP, rows = min(gridDim.y - first, GROUP);
        const unsigned nth = blockIdx.y % GROUP * gridDim.x + blockIdx.x;
        top = Index(first + nth % rows) * TILE_M, left = Index(nth / rows) * TILE_N;
    }
};

// Go through k. A tile is SLICES slices deep. `load(stage, s)` brings slice s into registers, one
// slice ahead of `multiply(s)`, and so the barrier comes before a tile's last slice, not after it.
template <int SLICES, typename Load, typename Multiply>
__device__ __forceinline__ void sum_over_k(Stage* ring, const Job& job, Corner corner, int last_k,
                                           Load load, Multiply multiply) {
    static_assert(PORTIONS < SLICES);
    const Index top = corner.top, left = corner.left;
    PanelA a(address(job.a, top, 0), job.a.row_stride, job.a.col_stride, job.m - top);
    PanelB b(address(job.b, 0, left), job.b.col_stride, job.b.row_stride, job.n - left);
    // A product that is split along k is a batch, whose last item may be shorter.
    int to_copy = blockIdx.z + 1 < gridDim.z ? job.k : last_k;

    const auto fill = [&](Stage& stage, int portion, bool whole) {
        a.copy(stage.a, to_copy, portion, whole);
        b.copy(stage.b, to_copy, portion, whole);
        if (portion == PORTIONS - 1) ptx::commit_copies(), to_copy -= TILE_K;
    };

    int now = 0, last = STAGES - 1;
    const auto advance = [&](bool whole) {
#pragma unroll
        for (int s = 0; s < SLICES; ++s) {
            if (s == SLICES - 1) {
                ptx::wait_for_copies<STAGES - 2>();
                __syncthreads();  // The next stage is full, and no thread still reads this one.
                last = now, now = now + 1 < STAGES ? now + 1 : 0;
            }
            load(ring[now], (s + 1) % SLICES);
            if (s < PORTIONS) fill(ring[last], s, whole);
            multiply(s);
        }
    };

#pragma unroll 1
    for (int stage = 0; stage < STAGES - 1; ++stage)
#pragma unroll
        for (int portion = 0; portion < PORTIONS; ++portion) fill(ring[stage], portion, false);
    ptx::wait_for_copies<STAGES - 2>();
    __syncthreads();
    load(ring[0], 0);

    // The first loop has no bounds to check. The second does the edges, and drains the ring.
    if (a.width == TILE_M && b.width == TILE_N)
#pragma unroll 1
        while (to_copy >= TILE_K) advance(true);
#pragma unroll 1
    while (to_copy > -(STAGES - 1) * TILE_K) advance(false);
    __syncthreads();  // The ring's memory is free for the epilogue.
}

// A slab is HEIGHT x WIDTH of a warp's sums, in shared memory. From there the lanes store whole
// rows, whichever sums they computed, and in a loop, so the epilogue's code is there only once.
template <int HEIGHT, int WIDTH>
struct alignas(16) Slab {
    Sum at[HEIGHT][WIDTH + 8];

    // Finish COUNT slabs, one below another. `put(i)` writes this lane's part of the i-th, and
    // `alpha` is whatever factor it leaves out.
    template <int COUNT, typename Put>
    __device__ __forceinline__ void finish(const Job& job, Index top, Index left, Sum alpha,
                                           Put put) {
        constexpr int N = 16 / sizeof(RESULT);
#pragma unroll 1
        for (int nth = 0; nth < COUNT; ++nth, top += HEIGHT) {
#pragma unroll
            for (int i = 0; i < COUNT; ++i)
                if (i == nth) put(i);  // Registers need a constant index.
            __syncwarp();              // The slab is full.
            if (finishes_vectors<RESULT, N>(job)) finish_by<N>(job, top, left, alpha);
            else finish_by<1>(job, top, left, alpha);
            __syncwarp();  // Every lane has finished reading it.
        }
    }

    template <int N>
    __device__ __forceinline__ void finish_by(const Job& job, Index top, Index left, Sum alpha) {
        constexpr int ACROSS = WIDTH / N < 32 ? WIDTH / N : 32;  // Lanes in a row.
        const int lane = threadIdx.x % 32, rows = min(Index(HEIGHT), job.m - top);
#pragma unroll 1
        for (int x = lane % ACROSS * N; x < WIDTH && left + x < job.n; x += ACROSS * N)
#pragma unroll 2
            for (int y = lane / ACROSS; y < rows; y += 32 / ACROSS) {
                constexpr int PIECE = N < 4 ? N : 4;
                Vector<Sum, PIECE> sums[N / PIECE];
#pragma unroll
                for (int i = 0; i < N / PIECE; ++i)
                    sums[i] = ptx::load<PIECE>(&at[y][x + i * PIECE]);
                finish_as<RESULT, N>(job, top + y, left + x, reinterpret_cast<Sum*>(sums), alpha,
                                     ACTIVATION);
            }
    }
};
