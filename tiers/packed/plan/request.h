// What a path sees of a call, and the questions and steps that several paths share.
//
// A path is a struct that derives from Request, in a file of its own in paths/. It has:
//     NAME, WHY   for `explain`
//     FORMATS     the formats that it has kernels for
//     REFUSES     the features of a call that it cannot honour
//     cannot()    why its kernel would give a wrong result here, or null
//     loses()     why a later path would be quicker here, or null. Forcing the path skips this.
//     mistreats() why its kernel would be wrong on these values, or null. It is asked last.
//     offer<F>()  fills in the plan for the format F
// The rules never look at the number of threads, so a result's bits do not depend on that. Their
// thresholds were measured, on a Zen 3 and a Zen 5. Those that differ by CPU are in cpus/.
#pragma once
#include "../lesson/vector.h"
#include "plan.h"

// In `offer`: name the kernel, so that `explain` can.
#define USE_KERNEL(...) (plan.kernel_name = #__VA_ARGS__, plan.kernel = __VA_ARGS__)
#define USE_ITEMS_KERNEL(...) (plan.kernel_name = #__VA_ARGS__, plan.items = __VA_ARGS__)

namespace {

// What a kernel can see of its call.
INLINE const Product &product_of(const Tile &x) { return *((KernelContext *)x.context)->product; }
INLINE const Plan &plan_of(const Tile &x) { return *((KernelContext *)x.context)->plan; }

using Why = const char *;

// Each format in formats/ has one of these as its ID.
enum Formats {
    REALS = 1,
    COMPLEXES = 2,
    INTEGERS = 4,
    PAIRS = 8,
    QUADS = 16,
    WEIGHTS = 32,
    ROUNDED_WEIGHTS = 64,
    BFLOAT_PAIRS = 128,
    UNIT_STEPS = 256,
    THREE_PARTS = 512,
    FLOATS = REALS | COMPLEXES,
    USUAL_FORMATS = FLOATS | INTEGERS,
};
enum Features { FIXED_ORDER = 1, PREPACKED = 2, ZERO_POINTS = 4, TRIANGLE = 8 };
#ifndef ALWAYS  // The features of every call that this instruction set is given.
#define ALWAYS 0
#endif

constexpr ptrdiff_t FEW = 24;           // rows or columns, up to which a product is thin
constexpr ptrdiff_t SHORT = 64;         // rows, up to which packing b takes much of the time
constexpr ptrdiff_t DOT_DEPTH = 16;  // steps of k, below which adding up lanes is most of the work
constexpr ptrdiff_t LONG_TILE = 64;  // steps of k, beyond which a tile outlasts a call and a fetch
constexpr ptrdiff_t FIXED_DEPTH = 256;  // reproducible=True means chains of this many multiply-adds
constexpr ptrdiff_t K_UNIT = 64;        // A kc that is a multiple of this suits every vector.

// Whether the rows of x all start in the same one or two sets of L1, whose pattern repeats every
// 4096 bytes. They then evict each other.
inline bool collides(const Matrix &x) {
    return llabs(x.row_stride) > 1024 && ((x.row_stride + CACHE_LINE / 2) & 2047) < CACHE_LINE;
}

// The packing function for a b that is in slivers already.
inline Packed prepacked_slivers(const Operand *b, ptrdiff_t p, ptrdiff_t j, ptrdiff_t, ptrdiff_t,
                                char *) {
    const char *first = address(&b->matrix, p, 0) + j / b->sliver_width * b->sliver_stride;
    return {first, b->matrix.row_stride, b->sliver_stride};
}

// Call a bfloat16 operand a uint16, so that packing copies its bits and does not widen it.
inline void keep_bits(Plan &plan, int role) {
    if (plan.product.matrix[role].dtype == DT_BFLOAT16) plan.product.matrix[role].dtype = DT_UINT16;
}

struct Request {
    const Plan &call;
    const Product &product = call.product;
    const Batch &batch = call.batch;
    const Family &family = *call.family;
    const Cpu &cpu = *call.cpu;
    const Matrix &a = product.matrix[ROLE_A], &b = product.matrix[ROLE_B];
    const Matrix &out = product.matrix[ROLE_OUT];
    const ptrdiff_t m = product.m, n = product.n, k = product.k;
    const ptrdiff_t size = family.a_bytes;  // of an element, as the kernel reads it

    Why cannot() const { return nullptr; }
    Why loses() const { return nullptr; }
    Why mistreats() const { return nullptr; }

    bool is_complex() const { return kind(family.sums) == COMPLEX; }
    bool is_integer() const { return kind(family.sums) == INTEGER; }
    double b_bytes() const { return 1.0 * k * n * size; }

    // Whether the kernels can take the elements of x as they are.
    bool is_native(const Matrix &x) const {
        const bool whole_groups = (k & (family.group - 1)) == 0;
        return family.native >> x.dtype & 1 && !x.swapped && !x.conjugate && whole_groups;
    }
    bool a_in_rows() const { return is_native(a) && (a.col_stride == size || k == 1); }
    bool b_in_rows() const { return is_native(b) && (b.col_stride == size || n == 1); }

    // Whether b, where it lies, is as good as packed: compact, and within reach of L1.
    bool b_is_compact() const {
        const ptrdiff_t row = max(llabs(b.row_stride), n * family.b_bytes);
        return 1.0 * k * row <= cpu.l1 || row <= family.nr * family.b_bytes;
    }

    // Whether a is tall, and its rows come from beyond L3 in runs too short for the CPU to foresee.
    bool a_is_far() const {
        return m > k && k * size >= 4 * CACHE_LINE && 2.0 * m * k * size > cpu.l3 && a_in_rows();
    }

    // For a kernel that needs the rows of a contiguous.
    Packing rows_of_a() const {
        return a_in_rows() ? Packing{in_place, NO_COPY} : Packing{family.pack_rows, COPY};
    }

    // For a kernel that loads the elements of a one by one, from any strides. A copy then only
    // helps if it is used many times, or if the columns lie so far apart that each takes a page or
    // they compete for a few sets of L1.
    NOINLINE Packing elements_of_a() const {
        const ptrdiff_t step = llabs(a.col_stride), nr = family.nr;
        const bool is_near = step == 0 || (1.0 * k * step <= cpu.l1 && m <= SHORT);
        // Lines that lie a multiple of 2^p bytes apart can use only one line in 2^p bytes of L1.
        const ptrdiff_t crowding = min(step & -step, 4096);
        const bool few_columns = n <= 4 * nr && k <= 32 && k * crowding <= cpu.l1;
        const bool close_columns = n <= 2 * nr && step < 1024 && step != 512;
        const bool stays = is_native(a) && (is_near || few_columns || close_columns);
        return stays ? Packing{in_place, NO_COPY} : rows_of_a();
    }

    // Threads share whole tiles, or parts of k that are far longer than the result is wide.
    Cuts usual_cuts(const Plan &plan) const {
        constexpr ptrdiff_t SLENDER = 8;
        const ptrdiff_t shortest = call.fixed_order ? 0 : max(SLENDER * max(m, n), plan.sizes.kc);
        return {family.mr, family.nr, shortest};
    }

    // For a kernel that has no slivers, whose columns threads can share more evenly.
    Cuts fine_cuts(const Plan &plan) const {
        Cuts cuts = usual_cuts(plan);
        if (!takes_triangle(&plan)) cuts.col_unit = 16;
        return cuts;
    }

    // The last step of an offer that runs in the five loops.
    NOINLINE static void complete(Plan &plan, Cuts cuts) {
        share_work(&plan, cuts), size_buffers(&plan);
    }
};

}  // namespace
