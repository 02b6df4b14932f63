// Many rows by block-quantized weights: the five loops of float32, where packing b dequantizes it.
#pragma once
#include "../weights/strips.h"

namespace {

inline Packed unpack_slivers(const Operand *x, ptrdiff_t p, ptrdiff_t j, ptrdiff_t depth,
                            ptrdiff_t cols, char *buffer) {
    constexpr ptrdiff_t WIDTH = NR<Plain<float>>;
    const ptrdiff_t sliver_stride = (round_up(depth, 8) + 1) * SLIVER_STRIDE;
    const Packed first = records_in_place(x, 0, 0, 0, 0, nullptr);
    const Records b = {first.data, first.stride, first.step, x->block_format};
    const Widening widening = widening_for_floats(b.format);
    for (ptrdiff_t col = 0; col < cols; col += LANES<float>) {
        char *to = buffer + col / WIDTH * sliver_stride + col % WIDTH * sizeof(float);
        const char *ahead = b.data + ((j + col) / RECORD_COLUMNS + 2) * b.sliver_stride;
        for (ptrdiff_t top = 0; top < depth; top += widening.length) {
            WideRun run;
            widening.widen(b, p + top, j + col, 1, widening.shift, &run, 1);
            for (ptrdiff_t quad = 0; 4 * quad < min(depth - top, widening.length); quad++) {
                prefetch(ahead + b.bytes_of(p + top + 4 * quad), 1, 0);
                UNROLLED for (int i = 0; i < 4; i++, to += SLIVER_STRIDE)
                    store(to, b.format.offset ? dequantize<true>(run.numbers, run.quads[quad], i)
                                              : dequantize<false>(run.numbers, run.quads[quad], i));
            }
        }
    }
    return {buffer, SLIVER_STRIDE, sliver_stride};
}

struct Unpacked : Weights {
    static constexpr Why NAME = "unpacked";
    static constexpr Why WHY =
        "b is used often enough to repay dequantizing it for the micro-kernel";
    static constexpr int FORMATS = WEIGHTS, REFUSES = 0;

    template <class F>
    void offer(Plan &plan) const {
        const ptrdiff_t deepest = round_down(depth_for_l1(&family), K_UNIT);
        const ptrdiff_t kc = call.fixed_order ? min(k, FIXED_DEPTH) : even_step(k, deepest, K_UNIT);
        USE_KERNEL(microkernel<typename F::Op>);
        plan.sizes = sizes_for(&family, m, n, kc), plan.b = {unpack_slivers, COPY};
        plan.a = {family.pack_rows, COPY}, plan.tile_by_tile = plan.prefetches = true;
        complete(plan);
    }
};

}  // namespace
