// compute="int8": round a to 8 bits, so that one instruction multiplies four codes in each lane.
//
// A run is 32 elements of a row of a, and gets a scale of its own. Its products with codes of b are
// summed as integers, exactly, and then the two scales turn that sum into a float:
//
//     sum a b  =  a_scale * b_scale * (sum a_code * b_code  -  zero_point * sum a_code)
#pragma once
#include <float.h>

#include "../weights/bytes.h"
#include "../weights/strips.h"

namespace {

constexpr int ROUNDED = 32;
struct RoundedRun {
    int8_t codes[ROUNDED];  // within ±127
    float scale;            // NaN if an element is NaN or infinite
    int32_t correction;     // -8 * the sum of the codes
};

template <class V, class Combine>
INLINE int32_t combine_lanes(V x, Combine combine) {
    if constexpr (sizeof x == 8) return combine(x[0], x[1]);
    else {
        using Part = Vector<int32_t, sizeof x / 2>;
        const Part low = load<Part>(&x), high = load<Part>((char *)&x + sizeof(Part));
        return combine_lanes(combine(low, high), combine);
    }
}

INLINE void round_run(const char *from, RoundedRun &to) {
    constexpr int VECTORS = ROUNDED / LANES<float>;
    auto larger = [](auto x, auto y) { return x > y ? x : y; };
    // Without their signs, the bits of floats are ordered as their sizes are, with NaN on top.
    Ints sizes = {}, sum = {};
    UNROLLED for (int v = 0; v < VECTORS; v++)
        sizes = larger(sizes, load<Ints>(from + v * VECTOR_BYTES) & INT32_MAX);
    const float largest = float_of(combine_lanes(sizes, larger));
    const float scale = larger(largest * (1.f / 127), FLT_MIN), inverse = 1 / scale;

    alignas(64) int32_t codes[ROUNDED];
    UNROLLED for (int v = 0; v < VECTORS; v++) {
        // Near 1.5 * 2^23 a float holds no fraction, and its low bits are a whole number.
        constexpr float WHOLE = 0x1.8p23f;
        const Floats rounded = load<Floats>(from + v * VECTOR_BYTES) * inverse + WHOLE;
        Ints code = (Ints)((Words)rounded - bits_of(WHOLE));
        code = larger(code < 127 ? code : 127, broadcast(-127));
        store(codes + v * LANES<float>, code), sum += code;
    }
    NOT_UNROLLED for (int i = 0; i < ROUNDED; i++) to.codes[i] = codes[i];
    to.scale = largest <= FLT_MAX ? scale : __builtin_nanf("");
    to.correction = -MIDDLE<4> * combine_lanes(sum, [](auto x, auto y) { return x + y; });
}

inline Packed round_rows(const Operand *x, ptrdiff_t i, ptrdiff_t p, ptrdiff_t rows,
                         ptrdiff_t depth, char *buffer) {
    const Matrix &a = x->matrix;
    const bool ready = needs_no_conversion<float>(a) && a.col_stride == sizeof(float);
    const ptrdiff_t stride = (depth + ROUNDED - 1) / ROUNDED * sizeof(RoundedRun);
    alignas(64) float floats[RUN + ROUNDED];
    for (ptrdiff_t row = 0; row < rows; row++) {
        RoundedRun *to = (RoundedRun *)(buffer + row * stride);
        for (ptrdiff_t start = 0; start < depth; start += RUN) {
            const ptrdiff_t n = min(RUN, depth - start);
            const char *from = address(&a, i + row, p + start);
            if (!ready || n % ROUNDED) {
                read_run(a, from, a.col_stride, n, floats);
                memset(floats + n, 0, ROUNDED * sizeof(float));
                from = (const char *)floats;
            }
            for (ptrdiff_t at = 0; at < n; at += ROUNDED)
                round_run(from + at * sizeof(float), *to++);
        }
    }
    return {buffer, stride, 0};
}

// A Dot sums the products of unsigned codes of b, of up to BITS bits, and signed bytes of a, four
// in each lane. `start` and `end` add `others` between them, and `end` multiplies by `weight`.
// One that is SIGNED reads the codes as signed too.
//
// Without VNNI the sums have 16 bits. Sixteen products of 15 * 127 cannot overflow those, but two
// of 255 * 127 could, so an 8-bit code is multiplied as its two halves.
struct ShortDot {
    static constexpr int BITS = 4, UNROLL = 2, SIGNED = false;
    using Shorts = Vector<int16_t>;
    using Unsigned = Vector<uint16_t>;
    static INLINE Words start(Words) { return Words{}; }
    static INLINE Words step(Words codes, Words a, Words sums) {
#ifdef BYTE_PAIR_PRODUCTS
        const Shorts pairs = (Shorts)byte_pair_products(codes, a);
#else
        const Shorts pairs = ((Shorts)codes & 15) * ((Shorts)((Unsigned)a << 8) >> 8) +
                             ((Shorts)codes >> 8) * ((Shorts)a >> 8);
#endif
        return (Words)((Shorts)sums + pairs);
    }
    static INLINE Words end(Words sums, uint32_t weight, Words others) {
        return add_pair_products(sums, broadcast(weight << 16 | weight), others);
    }
};

// The runs of a that one tile meets at one step.
struct Runs {
    const char *first;
    ptrdiff_t stride;
    INLINE const RoundedRun &operator[](int row) const {
        return *(const RoundedRun *)(first + row * stride);
    }
};

// Add a_code * (b_code - MIDDLE) over one run, whose codes of b begin at word `first`.
template <class Dot, int Bits, int Rows, int Vectors>
INLINE void sum_run(Runs a, const Columns (&b)[Vectors], ptrdiff_t first,
                    Words (&exact)[Rows][Vectors]) {
    constexpr int HALVES = Bits > Dot::BITS ? 2 : 1;
    constexpr bool CENTRED = Dot::SIGNED && Bits == 8;  // Flipping the top bit subtracts MIDDLE.
    auto each = [](auto f) INLINE_LAMBDA {
        UNROLLED for (int i = 0; i < Rows; i++) UNROLLED for (int v = 0; v < Vectors; v++) f(i, v);
    };
    each([&](int i, int v) INLINE_LAMBDA {
        exact[i][v] = broadcast<uint32_t>(CENTRED ? 0 : a[i].correction) << (Bits - 4);
    });
    UNROLLED for (int half = 0; half < HALVES; half++) {
        Words sums[Rows][Vectors];
        each([&](int i, int v) INLINE_LAMBDA { sums[i][v] = Dot::start(exact[i][v]); });
        NOT_UNROLLED for (size_t done = 0; done < ROUNDED / 4; done += Dot::UNROLL)
            UNROLLED for (int step = 0; step < Dot::UNROLL; step++) {  // four steps of k each
                Words codes[Vectors];
                UNROLLED for (int v = 0; v < Vectors; v++) {
                    codes[v] = b[v].words(first + done * Bits / 8 + step * Bits / 8);
                    if (CENTRED) codes[v] ^= TOP_BITS<Bits>;
                    if (Bits == 4 || HALVES == 2)
                        codes[v] = codes[v] >> 4 * (Bits == 4 ? step % 2 : half) & 0x0f0f0f0f;
                }
                each([&](int i, int v) INLINE_LAMBDA {
                    const Words four = broadcast(load<uint32_t>(a[i].codes + 4 * (done + step)));
                    sums[i][v] = Dot::step(codes[v], four, sums[i][v]);
                    // GCC would reorder the additions, for which AVX2 has too few registers.
                    if (VECTOR_BYTES == 32) sums[i][v] = hold(sums[i][v]);
                });
            }
        each([&](int i, int v) INLINE_LAMBDA {
            exact[i][v] = Dot::end(sums[i][v], 1 << 4 * half, exact[i][v]);
        });
    }
}

template <class Dot, int Bits, int Rows>
NOINLINE void integer_strip(const Tile &strip, const Records &b) {
    // Each element of the tile takes two registers: its sum over one run, and its total. One or two
    // rows wait for memory, which is quickest if they read one sliver at a time. AVX2 without VNNI
    // does so much work in a run that it pays to leave totals on the stack, for a wider tile.
    constexpr int SLIVER_VECTORS = REGISTERS == 16 ? 2 : RECORD_COLUMNS / LANES<float>;
    constexpr bool WIDE = Rows <= 2 || (VECTOR_BYTES == 32 && Dot::BITS == 4);
    constexpr int VECTORS = WIDE ? SLIVER_VECTORS : REGISTERS / 16;
    constexpr int WORDS = ROUNDED / CODES_PER_WORD<Bits>;
    const BlockFormat format = b.format;
    for_each_tile<Rows, VECTORS>(strip, b, [&](auto columns, auto &totals) INLINE_LAMBDA {
        Runs a = {strip.a, strip.a_stride};
        for (ptrdiff_t p = 0, first = 0; p < strip.depth; p += ROUNDED) {
            UNROLLED for (int line = 0; line <= WORDS; line++) columns.prefetch_line(first + line);
            Words exact[Rows][VECTORS];
            sum_run<Dot, Bits>(a, columns.vector, first, exact);
            UNROLLED for (int v = 0; v < VECTORS; v++) {
                const Floats scale = columns[v].scale(format);
                UNROLLED for (int i = 0; i < Rows; i++)
                    totals[i][v] = multiply_add(to_floats((Ints)exact[i][v]) * scale,
                                                broadcast(a[i].scale), totals[i][v]);
            }
            a.first += sizeof(RoundedRun), first += WORDS;
            if (first * CODES_PER_WORD<Bits> == format.size) first = 0, columns.next_block();
        }
    });
}

// sum_run takes the code MIDDLE to stand for 0. In a block with an offset it stands for another
// number. This factor turns a run's `correction` into the product of its codes and that number.
template <int Bits>
INLINE Floats offset_factor(const Columns &b, const BlockFormat &format) {
    Dequantizer<Bits, true> dequantize;
    dequantize.read(b, format);
    return dequantize(broadcast<uint32_t>(MIDDLE<Bits>), 0) * -0.125f;
}

template <int Bits, int Rows>
NOINLINE void offset_strip(const Tile &strip, const Records &b) {
    constexpr int VECTORS = REGISTERS / 16;
    const BlockFormat format = b.format;
    for_each_tile<Rows, VECTORS>(strip, b, [&](auto columns, auto &totals) INLINE_LAMBDA {
        Runs a = {strip.a, strip.a_stride};
        for (ptrdiff_t p = ROUNDED; p < strip.depth + ROUNDED; p += ROUNDED) {
            UNROLLED for (int v = 0; v < VECTORS; v++) {
                const Floats factor = offset_factor<Bits>(columns[v], format);
                UNROLLED for (int i = 0; i < Rows; i++)
                    totals[i][v] = multiply_add(to_floats(broadcast(a[i].correction)) * factor,
                                                broadcast(a[i].scale), totals[i][v]);
            }
            a.first += sizeof(RoundedRun);
            if ((p & (format.size - 1)) == 0) columns.next_block();
        }
    });
}

template <class Dot, int Bits>
NOINLINE void cover_with_integers(Tile tile, const Records &b) {
    cover(tile, b,
          {{4, integer_strip<Dot, Bits, 4>},
           {2, integer_strip<Dot, Bits, 2>},
           {1, integer_strip<Dot, Bits, 1>}});
    tile.accumulate = true;
    if (b.format.offset) cover(tile, b, {{4, offset_strip<Bits, 4>}, {1, offset_strip<Bits, 1>}});
}

// Any rows and columns.
template <class Dot>
void multiply_integers(const Tile *tile) {
    const Product &product = product_of(*tile);
    const Records b = records_of(
        *tile, product.block_format.bits ? product.block_format : format_of_bytes(product));
    in_pieces(*tile, b,
              b.format.bits == 4 ? cover_with_integers<Dot, 4> : cover_with_integers<Dot, 8>);
}

// The sums of integer_strip and offset_strip, in one pass.
template <class Dot, int Bits, bool Offsets>
NOINLINE void integer_streams(const Tile row, const Records records) {
    constexpr int WORDS = ROUNDED / CODES_PER_WORD<Bits>;
    const BlockFormat format = records.format;
    for_each_record(row, records, [&](const Record &b, size_t p, auto &totals) INLINE_LAMBDA {
        const size_t end = min(p + format.size, row.depth);
        const RoundedRun *a = (const RoundedRun *)row.a + p / ROUNDED;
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
    const Records b = records_of(*tile, product_of(*tile).block_format);
    with_format(b.format, [&](auto bits, auto offsets) {
        integer_streams<Dot, bits, offsets>(*tile, b);
    });
}

struct Rounded : Weights {
    static constexpr Why NAME = "rounded";
    static constexpr Why WHY = "a is rounded to 8 bits, so that integer instructions multiply it";
    static constexpr int FORMATS = ROUNDED_WEIGHTS, REFUSES = FIXED_ORDER;

    Why loses() const {
        constexpr ptrdiff_t LEAST_ROWS = 16;
        const bool repays = product.block_format.bits || m >= LEAST_ROWS;
        return repays ? nullptr : "so few rows do not repay copying b into records";
    }

    template <class F>
    void offer(Plan &plan) const {
        USE_KERNEL(multiply_integers<typename F::Dot>);
        if (product.block_format.bits) {
            if (streams()) USE_KERNEL(one_row_of_integers<typename F::Dot>);
            use_records(plan);
        } else {  // The copy stays in L2.
            constexpr ptrdiff_t SIDE = 512;
            const ptrdiff_t mc = even_step(m, SIDE, family.mr), nc = min(n, SIDE / 2);
            plan.sizes = {mc, nc, mc, even_step(k, SIDE, LARGEST_BLOCK), nc};
            plan.b = {pack_records, COPY};
        }
        complete(plan);
    }
};

}  // namespace
