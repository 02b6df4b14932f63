// Completing a symmetric result from its upper triangle.
#pragma once
#include "../formats/transpose.h"

namespace {

// Copy the columns from `left` to `right`, above the diagonal, into the rows of those numbers.
template <class T>
void mirror_as(const Matrix &out, ptrdiff_t left, ptrdiff_t right) {
    constexpr ptrdiff_t SIDE = 128 / sizeof(T);  // of a square that stays in L1
    for (ptrdiff_t j0 = left; j0 < right; j0 += SIDE) {
        const ptrdiff_t j1 = min(j0 + SIDE, right);
        const bool in_rows = out.col_stride == sizeof(T);
        if (in_rows)
            transpose<T>(address(&out, 0, j0), out.row_stride, j1 - j0, j0, address(&out, j0, 0),
                         out.row_stride);
        for (ptrdiff_t j = j0; j < j1; j++)
            for (ptrdiff_t i = in_rows ? j0 : 0; i < j; i++)
                store(address(&out, j, i), load<T>(address(&out, i, j)));
    }
}

// In a Hermitian result the copies are conjugated, and the diagonal is real.
inline void mirror(const Matrix *matrix, ptrdiff_t left, ptrdiff_t right, int hermitian) {
    const Matrix out = *matrix;
    const ptrdiff_t size = itemsize(out.dtype);
    with_type(out.dtype, [&](auto x) { mirror_as<BitsLike<decltype(x)>>(out, left, right); });
    if (!hermitian) return;
    const bool sign_is_first = out.swapped != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    for (ptrdiff_t i = left; i < right; i++) {
        for (ptrdiff_t j = 0; j < i; j++)
            address(&out, i, j)[sign_is_first ? size / 2 : size - 1] ^= 0x80;
        memset(address(&out, i, i) + size / 2, 0, size / 2);
    }
}

}  // namespace
