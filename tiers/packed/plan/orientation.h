// Whether to compute a @ b, or the transpose of b.T @ a.T.
//
// A kernel's vectors run along the rows of b and of the result. Transposing the product only
// exchanges strides, and makes them run down the columns of a instead.
#pragma once
#include "request.h"

namespace {

struct Orientation : Request {
    static constexpr ptrdiff_t FEW_FOR_DOTS = 8;  // columns, for dots to beat a mostly empty tile
    static constexpr ptrdiff_t SHORT_DOT = 8;  // steps of k, up to which dots are mostly empty too

    bool prefers_transpose() const {
        // A prepacked b is stored in slivers, so we cannot compute the transposed product instead.
        // Transposing a complex product would add the terms of its sums in another order.
        if (product.sliver_width || (call.fixed_order && is_complex())) return false;
        const bool a_in_columns = is_column_major(&a), out_in_columns = is_column_major(&out);
        // A vector lies the same either way, so only the matrix beside it matters.
        if (m == 1) return n >= FEW && k <= SHORT_DOT && is_column_major(&b);
        if (n == 1) {
            const bool would_fold = batch.rank && batch.axes[batch.rank - 1].stride[ROLE_A] == 0;
            const bool adds_lanes_cheaply = kind(family.sums) == REAL;
            return would_fold || a_in_columns || k == 1 ||
                   k >= (adds_lanes_cheaply ? SHORT_DOT + 1 : DOT_DEPTH);
        }
        if (a_in_columns && !out_in_columns) return min(m, n) <= SHORT && suits_columns_of_a();
        if (n < m && n <= FEW && !a_in_columns) return suits_rows_of_a();
        return out_in_columns && m > FEW;
    }

    // Whether the rows of a should pass by the few columns of b, as dot products.
    bool suits_rows_of_a() const {
        // Floats also have the path "narrow", which stays ahead of dot products for longer.
        constexpr ptrdiff_t BEYOND_NARROW = 24, ELEMENTS_TO_REPAY = 2048;
        const ptrdiff_t depth = is_integer() ? DOT_DEPTH : BEYOND_NARROW;  // for each column
        if (is_column_major(&b)) return m > FEW && k >= depth * n;
        if (n > FEW_FOR_DOTS) return false;
        if (is_integer()) return k >= depth * n;
        // Both b and the result must be transposed, and "narrow" needs neither.
        if ((n >= family.lanes && family.plain) || m < max(3 * n, ELEMENTS_TO_REPAY / k))
            return false;
        return k >= (n == 2 ? DOT_DEPTH : depth) * n;
    }

    // Estimate the time of each orientation, in multiply-adds of whole vectors.
    bool suits_columns_of_a() const {
        constexpr double START = 300, MOVE = 1.5;  // to start a copy, and to transpose an element
        constexpr double STORE = 4, ADD_LANES = 6;  // for a vector of sums
        const double results = 1.0 * m * n, move_a = MOVE * m * k;
        double as_given = m * (k + STORE) * ceil_div(n, family.lanes);
        double transposed = n * (k + STORE) * ceil_div(m, family.lanes) + START;
        transposed += results * (n > 4 ? MOVE : MOVE / 3);  // Up to 4 rows interleave in registers.
        if (m > 8 && collides(out)) transposed += 4 * MOVE * results;
        if (is_column_major(&b)) {  // Either b is transposed, or a is, for dot products.
            const double dots = results * (1.0 * k / family.lanes + ADD_LANES);
            as_given = START + __builtin_fmin(as_given + MOVE * k * n, dots + move_a);
        }
        // A tile cannot read a deep a in place, nor a complex one, whose multiply-adds count twice.
        if (k > 32 && 1.0 * m * k * size > cpu.l1) as_given += move_a;
        else if (is_complex()) as_given += move_a / 2;
        return transposed < as_given;
    }
};

}  // namespace
