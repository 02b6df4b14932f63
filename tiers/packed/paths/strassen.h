// Fewer multiplications, for more additions.
//
// Cut a, b and the result into quarters. The plain way takes 8 products of quarters. Strassen's
// takes 7, each of a sum of quarters of a by a sum of quarters of b, and adds each to some quarters
// of the result. A second level does the same to those 7, and takes 49 in place of 64. Likewise, a
// complex product needs only 3 real ones in place of 4.
//
// Each small product runs in the five loops, with its sums fused into packing and its additions
// into the tile's store (Huang, Smith, Henry and van de Geijn, "Strassen's algorithm reloaded").
//
// Large terms cancel, so an element's error depends on the largest elements of a and b, and not
// only on its own row and column. That is why floats need compute="strassen". Integers are exact.
#pragma once
#include "../plan/request.h"
#include "shared/terms.h"

namespace {

// For each product, the signs of the quarters 00, 01, 10 and 11: of a, of b and of the result.
constexpr signed char STRASSEN[7][3][4] = {
    {{1, 0, 0, 1}, {1, 0, 0, 1}, {1, 0, 0, 1}},   {{0, 0, 1, 1}, {1, 0, 0, 0}, {0, 0, 1, -1}},
    {{1, 0, 0, 0}, {0, 1, 0, -1}, {0, 1, 0, 1}},  {{0, 0, 0, 1}, {-1, 0, 1, 0}, {1, 0, 1, 0}},
    {{1, 1, 0, 0}, {0, 0, 0, 1}, {-1, 1, 0, 0}},  {{-1, 0, 1, 0}, {1, 1, 0, 0}, {0, 0, 0, 1}},
    {{0, 1, 0, -1}, {0, 0, 1, 1}, {1, 0, 0, 0}},
};
// The same for the real and the imaginary part of complex matrices.
constexpr signed char THREE_REAL[3][3][2] = {
    {{1, 0}, {1, 0}, {1, -1}}, {{0, 1}, {0, 1}, {-1, -1}}, {{1, 1}, {1, 1}, {0, 1}},
};

// The terms of a, b or the result in one small product. Each digit of `number`, in base 7, picks a
// row of STRASSEN for one level. `real` picks a row of THREE_REAL, if the product is complex.
inline Terms terms_of(const Plan &plan, const Product &small, int role, int number, int real) {
    const Matrix &x = small.matrix[role];
    const int down = role == ROLE_B ? 2 : 0, across = role == ROLE_A ? 2 : 1;  // of m, n and k
    const ptrdiff_t sizes[] = {small.m, small.n, small.k}, side = 1 << plan.levels;
    Terms terms = {};
    for (ptrdiff_t piece = 0; piece < side * side; piece++) {
        const ptrdiff_t row = piece / side, col = piece % side;
        int sign = 1;
        for (int level = 0, digits = number; level < plan.levels; level++, digits /= 7)
            sign *= STRASSEN[digits % 7][role][2 * (row >> level & 1) + (col >> level & 1)];
        const ptrdiff_t i = row * sizes[down], j = col * sizes[across];
        Term term = {x, plan.whole[down] - i, plan.whole[across] - j, {sign}};
        if (!sign || term.rows <= 0 || term.cols <= 0) continue;
        term.x.data = address(&x, i, j);
        const signed char *parts = THREE_REAL[real][role];
        if (kind(x.dtype) != COMPLEX) terms.term[terms.count++] = term;
        else if (role == ROLE_OUT)
            term.sign[0] = sign * parts[0], term.sign[1] = sign * parts[1],
            terms.term[terms.count++] = term;
        else
            for (int part = 0; part < 2; part++, term.x.data += itemsize(x.dtype) / 2) {
                term.x.dtype = plan.family->sums, term.x.conjugate = false;
                term.sign[0] = part && x.conjugate ? -sign : sign;
                if (parts[part]) terms.term[terms.count++] = term;
            }
    }
    return terms;
}

// A task has the same region in every piece of the result, so threads never write the same element.
inline void run_small_products(const Plan *plan, const Loops *given, Region region) {
    KernelContext &context = *(KernelContext *)given->context;
    const Product &small = *context.product;
    const int products = plan->levels == 2 ? 49 : plan->levels ? 7 : 1, side = 1 << plan->levels;
    const Matrix &out = small.matrix[ROLE_OUT];
    const char *written[16], **end = written;
    for (int number = 0; number < products; number++)
        for (int real = 0; real < (kind(out.dtype) == COMPLEX ? 3 : 1); real++) {
            Terms a = terms_of(*plan, small, ROLE_A, number, real);
            Terms b = terms_of(*plan, small, ROLE_B, number, real);
            Terms c = terms_of(*plan, small, ROLE_OUT, number, real);
            for (Term *term = c.term; term < c.end(); term++) {
                const char **at = written;
                while (at < end && *at != term->x.data) at++;
                if ((term->is_new = at == end)) *end++ = term->x.data;
            }
            if (!c.count) continue;
            Loops loops = *given;
            b.left = region.left, b.right = region.right;
            loops.a = &a, loops.b = &b, context.more = &c;
            five_loops(&loops, region);
        }
    for (int piece = 0; plan->finish && piece < side * side; piece++) {
        const ptrdiff_t i = piece / side * small.m + region.top,
                        j = piece % side * small.n + region.left;
        const ptrdiff_t rows = min(region.bottom - region.top, plan->whole[0] - i);
        const ptrdiff_t cols = min(region.right - region.left, plan->whole[1] - j);
        if (rows > 0 && cols > 0)
            plan->finish(&small, i, j, rows, cols, address(&out, i, j), out.row_stride);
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
        if (call.small_integers) return "its sums would outgrow the cheaper kernel";
        const bool same_type = kind(out.dtype) == kind(family.sums) && itemsize(out.dtype) == size;
        if (!same_type || out.swapped || out.col_stride != size || call.out_is_c)
            return "the result cannot hold the sums";
        if (is_complex() &&
            (a.dtype != out.dtype || b.dtype != out.dtype || a.swapped || b.swapped))
            return "a and b are not both of the result's complex dtype";
        return nullptr;
    }

    // A level pays if its small products are still this large. The additions wait for memory, so
    // they cost less beside the slow multiplications of 64-bit integers.
    int levels() const {
        const ptrdiff_t side = min(m, min(n, k));
        const ptrdiff_t least =
            family.sums == DT_UINT64 ? cpu.strassen_side / 4 : cpu.strassen_side;
        return side > 3 * least ? 2 : side >= 2 * least ? 1 : 0;
    }

    Why loses() const {
        const bool three_pay = is_complex() && min(m, min(n, k)) >= cpu.strassen_side / 4;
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

    template <class F>
    void offer(Plan &plan) const {
        using T = typename F::Op::Lane;
        const Family &real = plan.isa->usual[!is_complex() ? family.sums
                                             : size == 8   ? DT_FLOAT32
                                                           : DT_FLOAT64];
        plan.levels = levels(), plan.cover = run_small_products;
        if (has_epilogue(&product)) plan.finish = plan.isa->finish[plan.sums][plan.sums];
        plan.whole[0] = m, plan.whole[1] = n, plan.whole[2] = k;
        Product &small = plan.product;
        for (ptrdiff_t *x : {&small.m, &small.n, &small.k}) *x = ceil_div(*x, 1 << plan.levels);
        USE_KERNEL(tile_to_terms<T, F::PARTS>);
        plan.a = {pack_sum_of_rows<T>, COPY}, plan.b = {pack_sum_of_slivers<T>, COPY};
        plan.family = &real;
        // Each block of k updates several pieces of the result, so it is deeper than usual.
        const ptrdiff_t kc = even_step(small.k, round_down(depth_for_l1(&real) * 4 / 3, 16), 16);
        plan.sizes = sizes_for(&real, small.m, small.n, kc);
        const ptrdiff_t column_bytes = padded_row_bytes(plan.sizes.kc, sizeof(T));
        plan.widest_task = round_down(BUFFER_LIMIT / column_bytes - real.nr, real.nr);
        share_work(&plan, {real.mr, real.nr, 0});
        plan.a_bytes = round_up(plan.sizes.mc, MR) * column_bytes;
        plan.b_bytes = (limit_width(&plan, 0) + real.nr) * column_bytes;
        plan.workspace_bytes = plan.threads * (plan.a_bytes + plan.b_bytes);
    }
};

}  // namespace
