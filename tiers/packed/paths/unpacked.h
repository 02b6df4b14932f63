// Many rows by block-quantized weights: the five loops of float32, where packing b dequantizes it.
#pragma once
#include "../weights/strips.h"

namespace {

inline Packed unpack_slivers(const Operand *x, ptrdiff_t p, ptrdiff_t j, ptrdiff_t depth,
                            ptrdiff_t cols, char *buffer) {
    constexpr ptrdiff_t WIDTH = NR<Plain<float>>;
    const ptrdiff_t sliver_stride = (round_up(depth, 8) + 1) * SLIVER_STRIDE;
    const BlockFormat format = x->block_format;
    with_format(format, [=](auto bits, auto offsets) {
        constexpr int STEPS = CODES_PER_WORD<bits>;
        for (ptrdiff_t col = 0; col < cols; col += LANES<float>) {
            const Packed b = records_in_place(x, p, j + col, depth, 1, nullptr);
            Columns columns = {b.data, (j + col) % RECORD_COLUMNS};
            char *to = buffer + col / WIDTH * sliver_stride + col % WIDTH * sizeof(float);
            for (ptrdiff_t left = depth; left > 0; left -= format.size) {
                Dequantizer<bits, offsets> dequantize;
                dequantize.read(columns, format);
                for (ptrdiff_t word = 0; word * STEPS < min(left, format.size); word++) {
                    prefetch(columns.record + 2 * b.step + word * WORD_STRIDE, 1, 0);
                    const Words words = columns.words(word);
                    UNROLLED for (int i = 0; i < STEPS; i++, to += SLIVER_STRIDE)
                        store(to, dequantize(words, i));
                }
                columns.record += b.stride;
            }
        }
    });
    return {buffer, SLIVER_STRIDE, sliver_stride};
}


struct Unpacked : Weights {
    static constexpr Why NAME = "unpacked";
    static constexpr Why WHY =
        "b is used often enough to repay dequantizing it for the micro-kernel";
    static constexpr int FORMATS = WEIGHTS, REFUSES = 0;

    template <class F>
    void offer(Plan &plan) const {
        const ptrdiff_t deepest = round_down(depth_for_l1(&family), LARGEST_BLOCK);
        const ptrdiff_t kc =
            call.fixed_order ? min(k, FIXED_DEPTH) : even_step(k, deepest, LARGEST_BLOCK);
        USE_KERNEL(microkernel<typename F::Op>);
        plan.sizes = sizes_for(&family, m, n, kc), plan.b = {unpack_slivers, COPY};
        plan.tile_by_tile = plan.prefetches = true;
        complete(plan);
    }
};

}  // namespace
