// Rewriting a batch of products as an easier one, by changing strides alone.
#include <utility>

#include "plan.h"

static bool continues(const Axis &outer, const Axis &inner) {
    for (int role = 0; role < ROLE_COUNT; role++)
        if (outer.stride[role] != inner.size * inner.stride[role]) return false;
    return true;
}

// Whether this matrix has a row for each row of the product.
static bool moves_with_rows(const Product *product, int role) {
    return role == ROLE_OUT || (role != ROLE_B && product->matrix[role].data);
}

// Drop the axes of size 1, and join those that one stride can walk.
void merge_axes(Batch *batch) {
    int rank = 0;
    for (int i = 0; i < batch->rank; i++) {
        Axis axis = batch->axes[i];
        if (axis.size == 1) continue;
        if (rank && continues(batch->axes[rank - 1], axis)) axis.size *= batch->axes[--rank].size;
        batch->axes[rank++] = axis;
    }
    batch->rank = rank;
}

// A stack times one matrix is one tall product, if the stack's rows are evenly spaced. Return
// whether anything was folded.
int fold(Product *product, Batch *batch) {
    const int rank = batch->rank;
    for (; batch->rank; batch->rank--) {
        const Axis &axis = batch->axes[batch->rank - 1];
        if (!shares_b(batch)) break;
        Axis rows = axis;
        rows.size = product->m;
        for (int role = 0; role < ROLE_COUNT && product->m > 1; role++)
            if (moves_with_rows(product, role))
                rows.stride[role] = product->matrix[role].row_stride;
        if (!continues(axis, rows)) break;
        for (int role = 0; role < ROLE_COUNT; role++)
            if (role != ROLE_B) product->matrix[role].row_stride = rows.stride[role];
        product->m *= axis.size, batch->count /= axis.size;
    }
    return batch->rank < rank;
}

// The reverse of `fold`: make each row of the product an item of the batch.
void unfold(Product *product, Batch *batch) {
    Axis &axis = batch->axes[batch->rank++];
    for (int role = 0; role < ROLE_COUNT; role++)
        axis.stride[role] = moves_with_rows(product, role) ? product->matrix[role].row_stride : 0;
    axis.size = product->m, batch->count *= product->m, product->m = 1;
}

// Turn out = a @ b into out.T = b.T @ a.T.
void transpose_product(Product *product, Batch *batch) {
    std::swap(product->m, product->n);
    for (Matrix &x : product->matrix) std::swap(x.row_stride, x.col_stride);
    // The two scales keep their roles: each is broadcast to the result, and applying them in the
    // other order would change its last bit.
    for (auto [left, right] : {std::pair{ROLE_A, ROLE_B}, std::pair{ROLE_A_ZERO, ROLE_B_ZERO}}) {
        std::swap(product->matrix[left], product->matrix[right]);
        for (int i = 0; i < batch->rank; i++)
            std::swap(batch->axes[i].stride[left], batch->axes[i].stride[right]);
    }
}

// Point `item`, a copy of `first`, at the product with this index.
void select_item(const Product *first, const Batch *batch, ptrdiff_t index, Product *item) {
    for (int role = 0; role < ROLE_COUNT; role++)
        item->matrix[role].data = first->matrix[role].data;
    for (int i = batch->rank - 1; i >= 0; i--) {
        const Axis &axis = batch->axes[i];
        const ptrdiff_t position = index % axis.size;
        index /= axis.size;
        for (int role = 0; role < ROLE_COUNT && position; role++)
            if (first->matrix[role].data)  // While planning, even the result may be absent.
                item->matrix[role].data += position * axis.stride[role];
    }
}
