// Fewer multiplications, for more additions.
//
// Cut a, b and the result into quarters. The plain way takes 8 products of quarters. Strassen's
// takes 7, each of a sum of quarters of a by a sum of quarters of b, and adds each to some quarters
// of the result. A second level does the same to those 7, and takes 49 in place of 64. At any
// level, a complex product needs only 3 real ones in place of 4: see shared/three_real.h.
//
// Each small product runs in the five loops, with its sums fused into packing, so the workspace
// stays small (Huang, Smith, Henry and van de Geijn, "Strassen's algorithm reloaded"). A panel of
// it is gathered in L3, and then added to the result row by row. Adding each tile to the result
// straight from its registers was slower, since a tile's rows are short and far apart.
//
// Large terms cancel, so an element's error depends on the largest elements of a and b, and not
// only on its own row and column. That is why floats need compute="strassen". Integers are exact.
#pragma once
#include "shared/terms.h"
#include "shared/tiles.h"

namespace {

// For each product, the signs of the quarters 00, 01, 10 and 11: of a, of b and of the result.
constexpr signed char STRASSEN[7][3][4] = {
    {{1, 0, 0, 1}, {1, 0, 0, 1}, {1, 0, 0, 1}},   {{0, 0, 1, 1}, {1, 0, 0, 0}, {0, 0, 1, -1}},
    {{1, 0, 0, 0}, {0, 1, 0, -1}, {0, 1, 0, 1}},  {{0, 0, 0, 1}, {-1, 0, 1, 0}, {1, 0, 1, 0}},
    {{1, 1, 0, 0}, {0, 0, 0, 1}, {-1, 1, 0, 0}},  {{-1, 0, 1, 0}, {1, 1, 0, 0}, {0, 0, 0, 1}},
    {{0, 1, 0, -1}, {0, 0, 1, 1}, {1, 0, 0, 0}},
};

// The terms of a, b or the result in one small product. Each digit of `number`, in base 7, picks a
// row of STRASSEN for one level.
inline Terms terms_of(const Plan &plan, const Product &small, int role, int number) {
    const int down = role == ROLE_B ? 2 : 0, across = role == ROLE_A ? 2 : 1;  // of m, n and k
    const ptrdiff_t sizes[] = {small.m, small.n, small.k};
    const Matrix &x = small.matrix[role];
    Terms terms = {};
    for (int side = 1 << plan.levels, piece = 0; piece < side * side; piece++) {
        const int row = piece / side, col = piece % side;
        int sign = 1;
        for (int level = 0, digits = number; level < plan.levels; level++, digits /= 7)
            sign *= STRASSEN[digits % 7][role][2 * (row >> level & 1) + (col >> level & 1)];
        const ptrdiff_t i = row * sizes[down], j = col * sizes[across];
        Term term = {x, plan.whole[down] - i, plan.whole[across] - j, sign, piece};
        if (!sign || term.rows <= 0 || term.cols <= 0) continue;
        term.x.data = address(&x, i, j);
        terms.term[terms.count++] = term;
    }
    return terms;
}

// Run the epilogue on `part` of every piece of the result.
inline void finish_pieces(const Plan &plan, const Product &small, Region part) {
    const Matrix &out = small.matrix[ROLE_OUT];
    for (ptrdiff_t i = part.top; i < plan.whole[0]; i += small.m)
        for (ptrdiff_t j = part.left; j < plan.whole[1]; j += small.n)
            plan.finish(&small, i, j, min(part.bottom - part.top, plan.whole[0] - i),
                        min(part.right - part.left, plan.whole[1] - j), address(&out, i, j),
                        out.row_stride);
}

// A task has the same region in every piece of the result, so threads never write the same element.
template <class T, int Parts>
void run_small_products(const Plan *plan, const Loops *given, Region region) {
    const KernelContext &context = *(const KernelContext *)given->context;
    const Product &small = *context.product;
    const int products = plan->levels == 2 ? 49 : plan->levels ? 7 : 1;
    for (Region panel = region; panel.top < region.bottom; panel.top = panel.bottom) {
        panel.bottom = min(panel.top + plan->sizes.mc, region.bottom);
        uint32_t written = 0;
        for (int number = 0; number < products; number++) {
            Terms a = terms_of(*plan, small, ROLE_A, number);
            Terms b = terms_of(*plan, small, ROLE_B, number);
            Loops loops = *given;
            loops.a = &a, loops.b = &b, b.left = region.left, b.right = region.right;
            five_loops(&loops, panel);
            if (plan->levels)
                add_to_terms<T, Parts>(terms_of(*plan, small, ROLE_OUT, number), panel,
                                       context.sums, plan->sums_stride, written);
        }
        if (plan->finish) finish_pieces(*plan, small, panel);
    }
}

struct Strassen : Request {
    static constexpr Why NAME = "strassen";
    static constexpr Why WHY = "it is large enough to trade multiplications for additions";
    static constexpr int FORMATS = USUAL_FORMATS;
    static constexpr int REFUSES = FIXED_ORDER | PREPACKED | ZERO_POINTS;

    Why cannot() const {
        if (!call.may_use_strassen && !is_integer()) return "compute='strassen' is not given";
        if (call.symmetric || call.hermitian) return "the result would not be exactly symmetric";
        if (product.matrix[ROLE_A_SCALE].data || product.matrix[ROLE_B_SCALE].data)
            return "the epilogue could not do an overflowed sum again";
        if (call.small_integers) return "its sums would outgrow the cheaper kernel";
        const bool same_type = kind(out.dtype) == kind(family.sums) && itemsize(out.dtype) == size;
        if (!same_type || out.swapped || out.col_stride != size || call.out_is_c)
            return "the result cannot hold the sums";
        return nullptr;
    }

    // A level pays if its small products are still this large. The additions wait for memory, so
    // they cost less beside slow multiplications.
    int levels() const {
        const ptrdiff_t slowness = family.sums == DT_UINT64 ? 3 : is_complex() ? 2 : 1;
        const ptrdiff_t side = min(m, min(n, k)), least = cpu.strassen_side / slowness;
        return side >= 4 * least ? 2 : side >= 2 * least ? 1 : 0;
    }

    Why loses() const {
        const bool three_pay = is_complex() && min(m, min(n, k)) >= cpu.strassen_side / 5;
        return levels() || three_pay ? nullptr : "it is too small to repay the additions";
    }

    // An infinity or a NaN would spread to results that do not depend on it, and so would an
    // overflow. A sum of terms is at most 2^3 times their largest, and a result takes 2^6 products.
    Why mistreats() const {
        constexpr int BIAS = 127, GROWTH = 2 * (3 + 1) + 6;
        if (is_integer()) return nullptr;
        if (product.alpha.real == 0 && product.alpha.imag == 0)
            return "nothing may read the operands";
        const int a_top = exponents_of(&call, ROLE_A).most,
                  b_top = exponents_of(&call, ROLE_B).most;
        const int top =
            max(a_top, BIAS) + max(b_top, BIAS) - 2 * BIAS + GROWTH + __builtin_ilogb(k);
        return top >= BIAS ? "a value is not finite, or is large enough to overflow" : nullptr;
    }

    // Each panel packs all its sums anew, so it is as large as a thread's buffers allow. One
    // with fewer rows has room for more columns.
    static constexpr ptrdiff_t COLUMNS = 1024, MOST_COLUMNS = 1536;

    // Blocks are deeper than usual, since the sums lie in L3 and a complex tile starts the
    // micro-kernel three times. A block of b is then a few slivers, which take nearly half of L2.
    template <class F, class T = typename F::Op::Lane>
    BlockSizes deep_sizes(const Product &small) const {
        constexpr ptrdiff_t DEEPEST = sizeof(T) == 8 ? 352 : 1024 / F::PARTS, WIDTH = NR<Plain<T>>;
        const ptrdiff_t elements = cpu.l2 * 7 / 16 / (PLANES<F> * sizeof(T));
        const ptrdiff_t fits = min(elements / (2 * WIDTH), LONGEST_SLIVER / SLIVER_STRIDE);
        const ptrdiff_t kc = even_step(small.k, round_down(min(fits, DEEPEST), 16), 16);
        const ptrdiff_t rows = levels() ? BUFFER_LIMIT / COLUMNS / size : COLUMNS;
        const ptrdiff_t mc = even_step(small.m, round_up(rows, MR), MR);
        return {MR, WIDTH, mc, kc, round_down(elements / kc, WIDTH)};
    }

    template <class F>
    void offer(Plan &plan) const {
        using T = typename F::Op::Lane;
        plan.levels = levels(), plan.cover = run_small_products<T, F::PARTS>;
        if (has_epilogue(&product)) plan.finish = plan.isa->finish[plan.sums][plan.sums];
        plan.whole[0] = m, plan.whole[1] = n, plan.whole[2] = k;
        Product &small = plan.product;
        for (ptrdiff_t *x : {&small.m, &small.n, &small.k}) *x = ceil_div(*x, 1 << plan.levels);
        if constexpr (F::ID != COMPLEXES) use_microkernel<F>(plan, cpu.prefetches_in_kernel);
        else if (cpu.prefetches_in_kernel) USE_KERNEL(three_real_tile<T, fetching_tile<T>>);
        else USE_KERNEL(three_real_tile<T, microkernel<Plain<T>>>);
        plan.a = {pack_sum_of_rows<F>, COPY}, plan.b = {pack_sum_of_slivers<F>, COPY};
        const BlockSizes sizes = plan.sizes = deep_sizes<F>(small);
        plan.widest_task = min(max(BUFFER_LIMIT / size / sizes.mc, COLUMNS), MOST_COLUMNS);
        share_work(&plan, {sizes.mr, sizes.nr, 0, true});

        // With no levels, the sums go straight to the result.
        const ptrdiff_t cols = limit_width(&plan, 0);
        const ptrdiff_t depth = padded_row_bytes(PLANES<F> * plane_depth(sizes.kc), sizeof(T));
        plan.a_bytes = sizes.mc * depth, plan.b_bytes = (cols + sizes.nr) * depth;
        plan.sums_rows = plan.levels ? sizes.mc : 0;
        plan.sums_stride = padded_row_bytes(cols, size);
        plan.sums_bytes = plan.sums_rows * plan.sums_stride;
        plan.workspace_bytes = plan.threads * (plan.a_bytes + plan.b_bytes + plan.sums_bytes);
    }
};

}  // namespace
