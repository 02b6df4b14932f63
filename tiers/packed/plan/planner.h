// The planner: an ordered table of paths, each one way to cover a product. The first that does not
// decline completes the plan, and nothing changes it afterwards. `request.h` says what a path is.
#pragma once
#include "../paths/across.h"
#include "../paths/bfloat16_pairs.h"
#include "../paths/codes.h"
#include "../paths/dot.h"
#include "../paths/dots.h"
#include "../paths/few_rows.h"
#include "../paths/few_sums.h"
#include "../paths/integer_loops.h"
#include "../paths/interleave.h"
#include "../paths/matrix_unit.h"
#include "../paths/narrow.h"
#include "../paths/overlap.h"
#include "../paths/packed.h"
#include "../paths/prepacked.h"
#include "../paths/rounded.h"
#include "../paths/row_streams.h"
#include "../paths/scalars.h"
#include "../paths/sliver_streams.h"
#include "../paths/small.h"
#include "../paths/strassen.h"
#include "../paths/three_parts.h"
#include "../paths/tiny.h"
#include "../paths/unpacked.h"
#include "orientation.h"

namespace {

template <class P>
Why declines(const Plan *plan) {
    const Matrix *x = plan->product.matrix;
    if (P::REFUSES & FIXED_ORDER && plan->fixed_order) return "it has its own order of summation";
    if (P::REFUSES & PREPACKED && plan->product.sliver_width) return "b is in slivers";
    if (P::REFUSES & ZERO_POINTS && (x[ROLE_A_ZERO].data || x[ROLE_B_ZERO].data))
        return "it cannot subtract a zero point";
    if (P::REFUSES & TRIANGLE && takes_triangle(plan)) return "it cannot compute a triangle";
    const P path{{*plan}};
    if (const Why why = path.cannot()) return why;
    if (const Why why = plan->forced ? nullptr : path.loses()) return why;
    return path.mistreats();
}

// A row of the table: the path P, with its kernels for the format F.
template <class P, class F>
constexpr Path row(bool oriented) {
    Path path = {P::NAME, P::WHY, oriented};
    if constexpr (P::FORMATS & F::ID && !(P::REFUSES & ALWAYS)) {
        path.declines = declines<P>;
        path.offer = [](Plan *plan) { P{{*plan}}.template offer<F>(*plan); };
    }
    return path;
}

constexpr bool AS_GIVEN = false, ORIENTED = true;

template <class F>
constexpr Path PATHS[] = {
    // Products so small that the five loops would take longer to start than to run.
    row<Scalars, F>(AS_GIVEN),
    row<Across, F>(AS_GIVEN),
    row<IntegerLoops, F>(AS_GIVEN),
    row<Tiny, F>(AS_GIVEN),
    // Floats that may be rounded to 8 bits.
    row<Rounded, F>(AS_GIVEN),
    // Instructions that multiply bfloat16s or bytes, for products that repay packing for them.
    row<BFloat16Pairs, F>(ORIENTED),
    row<MatrixUnit, F>(ORIENTED),
    row<ThreeParts, F>(ORIENTED),
    // Floats by weights of 4 to 8 bits.
    row<Codes, F>(AS_GIVEN),
    row<Unpacked, F>(AS_GIVEN),
    // Products so large that it pays to trade multiplications for additions.
    row<Strassen, F>(ORIENTED),
    // Few columns or few rows, which use b too little to pack it first.
    row<Narrow, F>(ORIENTED),
    row<SliverStreams, F>(ORIENTED),
    row<RowStreams, F>(ORIENTED),
    row<Dot, F>(ORIENTED),
    row<Dots, F>(ORIENTED),
    row<FewSums, F>(ORIENTED),
    row<Overlap, F>(ORIENTED),
    row<FewRows, F>(ORIENTED),
    row<Interleave, F>(ORIENTED),
    // The micro-kernel.
    row<Prepacked, F>(ORIENTED),
    row<Small, F>(ORIENTED),
    row<PackedTiles, F>(ORIENTED),
    {},
};

template <class F>
void give_paths(Family &family) {
    static_assert(sizeof PATHS<F> <= MAX_PATHS * sizeof(Path));
    family.paths = PATHS<F>;
    for (const Path &path : PATHS<F>)
        if (path.offer) family.rows[path.oriented] |= 1u << (&path - family.paths);
}

// Try the rows of one kind, with this family's kernels. Return whether one took the call.
inline bool try_paths(Plan &plan, const Family &family, bool oriented) {
    plan.family = &family;
    for (uint32_t rows = family.rows[oriented] & ~plan.paths_off; rows; rows &= rows - 1) {
        const Path &path = family.paths[__builtin_ctz(rows)];
        const Why why = path.declines(&plan);
        if (!why) return plan.path = &path, path.offer(&plan), true;
        if (plan.declined) plan.declined[&path - family.paths] = why;
    }
    return false;
}

// Try the paths of the instructions that suit the call's dtypes, if the CPU has any.
inline bool try_unit(Plan &plan) {
    const Family *const usual = plan.family, *const unit = unit_for(&plan);
    if (unit && try_paths(plan, *unit, ORIENTED)) return true;
    return plan.family = usual, false;
}

// Complete a plan that holds only its call. Return whether a path took that.
inline int make_plan(Plan *given) {
    Plan &plan = *given;
    Product &product = plan.product;
    const Matrix *x = product.matrix;
    const Isa &isa = *plan.isa;
    if (plan.batch.rank) merge_axes(&plan.batch), plan.folded = fold(&product, &plan.batch);
    if (try_paths(plan, isa.usual[plan.sums], AS_GIVEN)) return true;

    if (plan.sums == DT_FLOAT32 && x[ROLE_B_ZERO].data) drop_zero_point(&plan);
    if (plan.may_round && try_paths(plan, isa.rounded_weights, AS_GIVEN)) return true;
    if (product.block_format.bits) return try_unit(plan) || try_paths(plan, isa.weights, AS_GIVEN);

    // Only the usual families promise the order of a sum's terms.
    plan.family = plan.fixed_order ? &isa.usual[plan.sums]
                                   : cheapest(&isa, plan.sums, x[ROLE_A].dtype, x[ROLE_B].dtype,
                                              x[ROLE_OUT].dtype, product.n);
    if (Orientation{{plan}}.prefers_transpose()) {
        transpose_product(&product, &plan.batch), plan.transposed = true;
        if (!plan.folded) plan.folded = fold(&product, &plan.batch);
    }
    if (try_unit(plan)) return true;
    if (const Family *family = for_small_integers(&plan))
        plan.family = family, plan.small_integers = true;
    return try_paths(plan, *plan.family, ORIENTED);
}

}  // namespace
