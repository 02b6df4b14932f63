// A matrix unit multiplies signed bytes. Unsigned ones are moved into range by 128, and zero points
// come out of the sum over k, as quads.h explains. Each sliver ends in the two factors of that
// correction: a word for each of its lines, and then another for each.
#pragma once
#include "steps.h"

namespace {

// Make the packed bytes of a (not IsB) or of b signed, and append the correction's factors.
template <class U, bool IsB>
Packed pack_shifted(const Operand *x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols,
                    char *buffer) {
    using Bytes = Steps<U, uint8_t>;
    constexpr ptrdiff_t LINES = IsB ? U::COLS : U::ROWS,
                        VECTORS = LINES * U::STEP_BYTES / VECTOR_BYTES;
    // A step of a is laid out as one of b would be, with each row abreast of no other.
    constexpr int ABREAST = IsB ? U::ABREAST : 1, GROUP = U::GROUP_BYTES / 4,
                  WORDS = U::STEP_BYTES / 4;
    const Packed block = (IsB ? Bytes::pack_b : Bytes::pack_a)(x, i, j, rows, cols, buffer);
    const ptrdiff_t lines = IsB ? cols : rows, depth = IsB ? rows : cols;
    const uint32_t shift = x->matrix.dtype == DT_UINT8 ? 128 : 0;
    const Words ones = broadcast(0x01010101u);

    for (ptrdiff_t first = 0; first < lines; first += LINES, buffer += 8 * LINES) {
        Words sums[VECTORS] = {};
        for (ptrdiff_t p = 0; p < depth; p += Bytes::DEPTH)
            for (int v = 0; v < VECTORS; v++, buffer += VECTOR_BYTES) {
                const Words bytes = load<Words>(buffer) ^ ones * shift;
                sums[v] = add_quad_products(ones, bytes, sums[v]);
                store(buffer, bytes);
            }
        for (ptrdiff_t line = 0; line < LINES; line++) {
            const char *words =
                (char *)sums + 4 * (line / ABREAST * ABREAST * WORDS + line % ABREAST * GROUP);
            uint32_t sum = 0;
            for (int w = 0; w < WORDS; w++)
                sum += load<uint32_t>(words + 4 * (w / GROUP * ABREAST * GROUP + w % GROUP));
            const ptrdiff_t at = min(first + line, lines - 1);
            const uint32_t zero = zero_point_at(x, IsB ? 0 : i + at, IsB ? j + at : 0) - shift;
            store<uint32_t>(buffer + 4 * line, IsB ? -sum : zero);
            store<uint32_t>(buffer + 4 * (LINES + line), IsB ? -zero : sum - depth * zero);
        }
    }
    return block;
}

}  // namespace
