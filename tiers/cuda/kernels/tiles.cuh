// How steps 4 to 6 move tiles: in vectors of 16 bytes where they can, and element by element at an
// edge or with odd strides. All their bounds checks are here.
//
// The macros A_ALONG_K and B_ALONG_K say whether k runs through memory in a and in b. A step that
// is compiled for one dtype of operands has it in ELEMENT. step.py defines these.
// `ptx::` names single instructions of the GPU, from tiers/gpu/instructions.cuh.
#pragma once
#include "epilogue.cuh"

// Do the rows of x hold Ts side by side, and does each begin at a multiple of `bytes`?
template <typename T>
__device__ __forceinline__ bool has_vectors(const Stack& x, int bytes) {
    const Index starts = reinterpret_cast<Index>(address(x, 0, 0)) | x.row_stride;
    return holds<T>(x.dtype) && x.col_stride == sizeof(T) && starts % bytes == 0;
}

__device__ __forceinline__ Stack transposed(const Stack& x) {
    return {x.data, x.batch_stride, x.col_stride, x.row_stride, x.dtype, x.conjugate};
}

// A block's panel of an operand: WIDTH rows of a, or of b transposed, so that k runs along the
// rows of both. The block takes it in tiles of WIDTH x TILE_K, as 16-byte vectors of T.
// ALONG_K says which way the elements lie in memory: along k, or else across it.
template <typename T, int WIDTH, bool ALONG_K>
struct Panel {
    static constexpr int N = 16 / sizeof(T);                      // Elements in a vector.
    static constexpr int SHARE = WIDTH * TILE_K / (N * THREADS);  // Vectors for each thread.
    static constexpr int PER_LINE = (ALONG_K ? TILE_K : WIDTH) / N;

    const Stack x;
    const Index first, rows, k;
    // The tiles that end by this k are whole: all inside the operand, and made of vectors.
    const Index whole;
    const char* const start;

    __device__ Panel(const Stack& x, Index first, Index rows, Index k)
        : x(x), first(first), rows(rows), k(k),
          whole(first + WIDTH <= rows && has_vectors<T>(ALONG_K ? x : transposed(x), 16) ? k : 0),
          start(address(x, first + row(0), depth(0))) {}

    // Where this thread's v-th vector begins in the tile. A line is a run of neighbours in memory.
    // Consecutive threads take consecutive vectors of it, so their loads coalesce.
    __device__ static int line(int v) { return threadIdx.x / PER_LINE + v * (THREADS / PER_LINE); }
    __device__ static int offset() { return threadIdx.x % PER_LINE * N; }
    __device__ static int row(int v) { return ALONG_K ? line(v) : offset(); }
    __device__ static int depth(int v) { return ALONG_K ? offset() : line(v); }

    // The address of the v-th vector of the whole tile at k0.
    __device__ const T* source(int v, Index k0) const {
        const int lines = v * (THREADS / PER_LINE);
        return reinterpret_cast<const T*>(ALONG_K ? start + lines * x.row_stride + k0 * sizeof(T)
                                                  : start + (lines + k0) * x.col_stride);
    }

    // The v-th vector of any tile. What lies outside the operand is 0, and adds nothing.
    __device__ Vector<T, N> gather(int v, Index k0) const {
        Vector<T, N> vector = {};
#pragma unroll
        for (int e = 0; e < N; ++e) {
            const Index i = first + row(v) + (ALONG_K ? 0 : e);
            const Index l = k0 + depth(v) + (ALONG_K ? e : 0);
            if (i < rows && l < k) vector.at[e] = element(i, l);
        }
        return vector;
    }

    __device__ T element(Index i, Index l) const {
#ifdef ELEMENT  // The kernel is compiled for this one dtype, so there is nothing to convert.
        return *reinterpret_cast<const T*>(address(x, i, l));
#else
        return read<T>(x, i, l);
#endif
    }

    // This thread's share of a tile, on its way from global to shared memory.
    struct Share {
        Vector<T, N> vectors[SHARE];
    };

    __device__ Share fetch_whole(Index k0) const {
        Share share;
#pragma unroll
        for (int v = 0; v < SHARE; ++v) share.vectors[v] = ptx::load<N>(source(v, k0));
        return share;
    }

    __device__ Share fetch(Index k0) const {
        if (k0 + TILE_K <= whole) return fetch_whole(k0);
        Share share;
#pragma unroll
        for (int v = 0; v < SHARE; ++v) share.vectors[v] = gather(v, k0);
        return share;
    }

    // In shared memory k runs down, so that what a thread needs for one k is a vector.
    // Shared memory deals its 4-byte words out to 32 banks in turn. Threads of a warp that want
    // different words of one bank collide, and must take turns. Without the padding of N, the
    // stores that transpose would do so.
    using Tile = T[TILE_K][WIDTH + N];

    __device__ static void stash(Tile& tile, const Share& share) {
#pragma unroll
        for (int v = 0; v < SHARE; ++v) {
            if constexpr (ALONG_K) {
#pragma unroll
                for (int e = 0; e < N; ++e) tile[depth(v) + e][row(v)] = share.vectors[v].at[e];
            } else {
                ptx::store(&tile[depth(v)][row(v)], share.vectors[v]);
            }
        }
    }
};

// An array stays in registers only if every index is a constant, so loops like these are unrolled.
template <int MR, int NR>
__device__ __forceinline__ void add_outer_product(Sum (&sums)[MR][NR], const Vector<Sum, 4>* as,
                                                  const Vector<Sum, 4>* bs) {
#pragma unroll
    for (int i = 0; i < MR; ++i)
#pragma unroll
        for (int j = 0; j < NR; ++j) sums[i][j] += as[i / 4].at[i % 4] * bs[j / 4].at[j % 4];
}

// Finish N sums that are neighbours in a row. A plain product, with a result of T, is one store.
template <typename T, int N>
__device__ __forceinline__ void finish_vector(const Job& job, Index row, Index col,
                                              const Sum* sums) {
    if (row >= job.m) return;
    const bool plain = !job.c.data && !job.bias.data && job.activation == NONE;
    if (plain && col + N <= job.n && has_vectors<T>(job.out, N * sizeof(T))) {
        Vector<T, N> vector;
#pragma unroll
        for (int e = 0; e < N; ++e) vector.at[e] = T(job.alpha * sums[e]);
        ptx::store(reinterpret_cast<T*>(address(job.out, row, col)), vector);
    } else {
#pragma unroll
        for (int e = 0; e < N; ++e)
            if (col + e < job.n) finish(job, row, col + e, sums[e]);
    }
}
