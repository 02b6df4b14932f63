// What wgmma.cu and pipeline.cu share: how operands lie in shared memory, and their product.
//
// NVIDIA's Hopper GPUs have a copy engine, TMA, which moves a rectangle of a matrix, a box, between
// global and shared memory. A tensor map describes the matrix to it. They also have wgmma, with
// which four warps, a warpgroup, multiply boxes. tiers/gpu/hopper.cuh has the instructions, and the
// barriers with which threads wait for them.
#pragma once
#include "epilogue.cuh"
#include "hopper.cuh"

using Element = ELEMENT;
constexpr bool IS_BFLOAT16 = dtype_of<Element> == BFLOAT16;

// The kernels' second argument. TMA takes addresses and strides from here, and not from the job.
struct Maps {
    ptx::TensorMap a, b, out;
};

// Everything moves in boxes whose lines hold 64 elements: the 128 bytes that the swizzle spans.
constexpr int SIDE = TILE_K;
static_assert(SIDE * sizeof(Element) == 128);

// The swizzle reorders the 16-byte pieces of a line, in a pattern that repeats after eight lines.
// TMA and wgmma take the pattern from the address, so a box must begin at a multiple of 8 lines.
template <int LINES>
struct alignas(1024) Lines {
    Element elements[LINES * SIDE];

    __device__ Element* at(unsigned line, unsigned offset) {
        return &elements[line * SIDE + (offset ^ line % 8 * 8)];
    }
};

// 64 rows of a, or 64 columns of b, by 64 values of k. Its lines are those of global memory,
// whether they run along k or across it, since wgmma can transpose at no cost.
using Box = Lines<SIDE>;

// The corner of the box that begins at this row of a (or column of b), and at this value of k.
template <bool ALONG_K>
__device__ __forceinline__ ptx::Corner corner(int row, int depth, int item) {
    return ALONG_K ? ptx::Corner{depth, row, item} : ptx::Corner{row, depth, item};
}

// A warpgroup starts to multiply one box of a by COUNT / 32 boxes of b, as one group of products.
// Unless `add` is set, the result replaces the sums.
template <int COUNT>
__device__ __forceinline__ void multiply(float (&sums)[COUNT], const Box& a, const Box* b,
                                         bool add) {
    constexpr int LINE = SIDE * sizeof(Element);
    // The next 16 values of k are further along each line, or else 16 lines down.
    constexpr int A_STEP = A_ALONG_K ? 16 * sizeof(Element) : 16 * LINE;
    constexpr int B_STEP = B_ALONG_K ? 16 * sizeof(Element) : 16 * LINE;
    const auto a_start = ptx::describe(&a, sizeof(Box), 8 * LINE);
    const auto b_start = ptx::describe(b, sizeof(Box), 8 * LINE);

    ptx::begin_products();
#pragma unroll
    for (int l = 0; l < SIDE / 16; ++l)
        ptx::wgmma<IS_BFLOAT16, A_ALONG_K, B_ALONG_K>(sums, a_start + l * A_STEP / 16,
                                                      b_start + l * B_STEP / 16, add || l > 0);
    ptx::commit_products();
}

// The macro QUICK marks the usual job: the result has the operands' dtype, its rows are whole
// aligned pieces of 16 bytes, and there is no c, and at most a bias for each column. The kernel is
// then compiled for its ACTIVATION, and for whether it is SCALED and BIASED. Others get `finish`.
__device__ __forceinline__ BIAS bias_at(const Job& job, int col) {
    return BIASED && col < int(job.n) ? reinterpret_cast<const BIAS*>(job.bias.data)[col] : BIAS();
}

// Finish two sums of a QUICK job that are neighbours in a row, into the halves of a word.
__device__ __forceinline__ unsigned finish_pair(const Job& job, const float* sums,
                                                const float (&bias)[2]) {
    float values[2];
#pragma unroll
    for (int e = 0; e < 2; ++e) {
        const float scaled = SCALED ? job.alpha * sums[e] : sums[e];
        values[e] = BIASED ? scaled + bias[e] : scaled;
    }
    return rounded_pair<Element>(values, ACTIVATION);
}
