// One row by block-quantized weights, whose slivers are read as the streams of streams.h.
#pragma once
#include "block_floats.h"
#include "block_integers.h"
#include "streams.h"

namespace {

constexpr int RECORD_VECTORS = RECORD_COLUMNS / LANES<float>;
using Record = Columns[RECORD_VECTORS];

// These kernels have so much arithmetic that their loads alone would not keep a stream going.
INLINE void prefetch_stream(const char *place) { __builtin_prefetch(place + 1024); }

// Call multiply(record, p, totals) for each record, which holds the steps of k from p on.
template <class Multiply>
INLINE void for_each_record(const Tile &row, const Records &b, Multiply multiply) {
    const ptrdiff_t slivers = (row.cols + RECORD_COLUMNS - 1) / RECORD_COLUMNS;
    const ptrdiff_t length = (slivers + STREAMS - 1) / STREAMS, apart = length * b.sliver_stride;
    for (ptrdiff_t first = 0; first < length; first++) {
        const ptrdiff_t streams = (slivers - first + length - 1) / length;  // The last may be over.
        const char *at = b.data + (b.left / RECORD_COLUMNS + first) * b.sliver_stride;
        Floats totals[STREAMS][1][RECORD_VECTORS] = {};
        for (ptrdiff_t p = 0; p < row.depth; p += b.format.size, at += b.record_bytes)
            NOT_UNROLLED for (ptrdiff_t s = 0; s < streams; s++) {
                Record record;
                UNROLLED for (int v = 0; v < RECORD_VECTORS; v++)
                    record[v] = {at + s * apart, v * LANES<float>};
                multiply(record, p, totals[s][0]);
            }
        for (ptrdiff_t s = 0; s < streams; s++) {
            const ptrdiff_t j = (first + s * length) * RECORD_COLUMNS;
            Tile tile = row;
            tile.c += j * sizeof(float), tile.cols -= j;
            write_sums(tile, totals[s]);
        }
    }
}

// The sums of integer_strip and offset_strip, in one pass.
template <class Dot, int Bits, bool Offsets>
NOINLINE void integer_streams(const Tile row, const Records records) {
    constexpr int WORDS = ROUNDED / CODES_PER_WORD<Bits>;
    const BlockFormat format = records.format;
    for_each_record(row, records, [&](const Record &b, size_t p, auto &totals) INLINE_LAMBDA {
        const size_t end = min(p + format.size, row.depth);
        const Rounded *a = (const Rounded *)row.a + p / ROUNDED;
        for (ptrdiff_t first = 0; p < end; p += ROUNDED, first += WORDS, a++) {
            UNROLLED for (int line = 0; line <= WORDS; line++)
                prefetch_stream(b[0].record + (first + line) * CACHE_LINE);
            Words exact[1][RECORD_VECTORS];
            sum_run<Dot, Bits>({(const char *)a, 0}, b, first, exact);
            UNROLLED for (int v = 0; v < RECORD_VECTORS; v++) {
                Floats sum = to_floats((Ints)exact[0][v]) * b[v].scale(format);
                if (Offsets)
                    sum = multiply_add(to_floats(broadcast(a->correction)),
                                       offset_factor<Bits>(b[v], format), sum);
                totals[v] = multiply_add(sum, broadcast(a->scale), totals[v]);
            }
        }
    });
}

template <class Dot>
void one_row_of_integers(const Tile *tile) {
    const Records b = records_at(*(const Operand *)tile->b, tile->p, tile->j, tile->cols);
    with_format(b.format, [&](auto bits, auto offsets) {
        integer_streams<Dot, bits, offsets>(*tile, b);
    });
}

#ifdef BYTE_TO_TOP
// One row uses a weight only once, so dequantizing it is most of the work. This does less of that.
// It leaves a signed code in the top bits of its word, where it counts 2^24 or 2^28 times too much,
// and applies that factor and the scale once, to the sum of a block.
template <int Bits>
NOINLINE void float_streams(const Tile row, const Records records) {
    constexpr int STEPS = CODES_PER_WORD<Bits>;
    const BlockFormat format = records.format;
    for_each_record(row, records, [&](const Record &b, ptrdiff_t p, auto &totals) INLINE_LAMBDA {
        const ptrdiff_t count = (min(row.depth - p, format.size) + STEPS - 1) / STEPS;
        const char *a = row.a + p * sizeof(float);
        Floats sums[RECORD_VECTORS][2] = {};
        for (ptrdiff_t word = 0; word < count; word++) {
            prefetch_stream(b[0].record + word * CACHE_LINE);
            UNROLLED for (int step = 0; step < STEPS; step++, a += sizeof(float))
                UNROLLED for (int v = 0; v < RECORD_VECTORS; v++) {
                    Words bytes = b[v].words(word) ^ TOP_BITS<Bits>;
                    if (Bits == 4) bytes = (step < 4 ? bytes << 4 : bytes) & 0xf0f0f0f0;
                    const Floats codes = to_floats((Ints)byte_to_top(bytes, step % 4));
                    Floats &sum = sums[v][step % 2];
                    sum = multiply_add(broadcast(load<float>(a)), codes, sum);
                }
        }
        prefetch_stream(b[0].record + count * CACHE_LINE);  // the scales
        UNROLLED for (int v = 0; v < RECORD_VECTORS; v++) {
            const Floats sum = (sums[v][0] + sums[v][1]) * (1.f / (1 << (32 - Bits)));
            totals[v] = multiply_add(sum, b[v].scale(format), totals[v]);
        }
    });
}

inline void one_row_of_floats(const Tile *tile) {
    const Records b = records_at(*(const Operand *)tile->b, tile->p, tile->j, tile->cols);
    // A block's sum is up to 2^38 times the largest element of a, and must not overflow.
    int too_large = 0;
    for (ptrdiff_t p = 0; p < tile->depth; p++)
        too_large |= __builtin_fabsf(load<float>(tile->a + p * sizeof(float))) > 0x1p80f;
    if (too_large || b.format.offset) multiply_floats(tile);
    else if (b.format.bits == 4) float_streams<4>(*tile, b);
    else float_streams<8>(*tile, b);
}
#endif

}  // namespace
