// compute="int8": round a to 8 bits, so that one instruction multiplies four codes in each lane.
//
// The 16 or 32 elements of a row of a that meet one run of b get a scale of their own. Their
// products with its codes are summed as integers, exactly, and the two scales then make a float:
//
//     sum a b  =  a_scale * b_scale * (sum a_code * b_code  -  MIDDLE * sum a_code)
//
// If b has an offset, its code MIDDLE does not stand for 0, which adds a multiple of the mean of a.
#pragma once
#include <float.h>

#include "../weights/strips.h"

namespace {

// A Dot sums the products of unsigned codes of b and signed bytes of a, four in each lane. Codes of
// over BITS bits go through it as their two halves. One that is SIGNED reads b as signed too.
//
// Its sums start from -MIDDLE * sum a_code. `correction` prepares that from two sums of a's codes,
// those in the first and the last half of each word, and `start` suits it to codes of Bits bits.
//
// Without VNNI the sums have 16 bits, and each gets half of a run's products. They wrap, but what
// they end as fits: 16 products of up to 16 * 127, or 8 of up to 32 * 127.
struct ShortDot {
    static constexpr int BITS = 6, UNROLL = 2, SIGNED = false;
    using Shorts = Vector<int16_t>;
    using Unsigned = Vector<uint16_t>;
    static INLINE uint32_t correction(uint32_t first, uint32_t last) {
        return (-MIDDLE<5> * first & 0xffff) | -MIDDLE<5> * last << 16;
    }
    template <int Bits>
    static INLINE Words start(Words x) {
        return Bits == 5 ? x : Bits == 6 ? (Words)((Unsigned)x << 1) : (Words)((Shorts)x >> 1);
    }
    static INLINE Words step(Words codes, Words a, Words sums) {
#ifdef BYTE_PAIR_PRODUCTS
        const Shorts pairs = (Shorts)byte_pair_products(codes, a);
#else
        const Shorts pairs = ((Shorts)codes & 255) * ((Shorts)((Unsigned)a << 8) >> 8) +
                             ((Shorts)codes >> 8) * ((Shorts)a >> 8);
#endif
        return (Words)((Unsigned)sums + (Unsigned)pairs);
    }
    // Add `weight` times the sums to `others`, in 32 bits.
    static INLINE Words end(Words sums, uint32_t weight, Words others) {
        return add_pair_products(sums, broadcast(weight << 16 | weight), others);
    }
};

template <int Length>
struct RoundedRun {
    int8_t codes[Length];  // within ±127
    float scale, mean;     // NaN if an element is NaN or infinite
    uint32_t correction;
};

// Combine the two halves of a vector, until only `Bytes` are left.
template <int Bytes, class V, class Combine>
INLINE auto fold_lanes(V x, Combine combine) {
    if constexpr (sizeof x == Bytes) return x;
    else {
        using Part = Vector<int32_t, sizeof x / 2>;
        const Part low = load<Part>(&x), high = load<Part>((char *)&x + sizeof(Part));
        return fold_lanes<Bytes>(combine(low, high), combine);
    }
}

template <class Dot, int Length>
INLINE void round_run(const char *from, RoundedRun<Length> &to) {
    constexpr int VECTORS = Length / LANES<float>;
    auto larger = [](auto x, auto y) { return x > y ? x : y; };
    // Without their signs, the bits of floats are ordered as their sizes are, with NaN on top.
    Ints sizes = {}, sum = {};
    UNROLLED for (int v = 0; v < VECTORS; v++)
        sizes = larger(sizes, load<Ints>(from + v * VECTOR_BYTES) & INT32_MAX);
    const auto two = fold_lanes<8>(sizes, larger);
    const float largest = float_of(larger(two[0], two[1]));
    const float scale = larger(largest * (1.f / 127), FLT_MIN), inverse = 1 / scale;

    alignas(64) int32_t codes[Length];
    UNROLLED for (int v = 0; v < VECTORS; v++) {
        // Near 1.5 * 2^23 a float holds no fraction, and its low bits are a whole number.
        constexpr float WHOLE = 0x1.8p23f;
        const Floats rounded = load<Floats>(from + v * VECTOR_BYTES) * inverse + WHOLE;
        Ints code = (Ints)((Words)rounded - bits_of(WHOLE));
        code = larger(code < 127 ? code : 127, broadcast(-127));
        store(codes + v * LANES<float>, code), sum += code;
    }
    NOT_UNROLLED for (int i = 0; i < Length; i++) to.codes[i] = codes[i];
    using Four = Vector<uint32_t, 16>;
    const Four sums = (Four)fold_lanes<16>(sum, [](auto x, auto y) { return x + y; });
    const uint32_t first = sums[0] + sums[1], last = sums[2] + sums[3];
    // Zeros get the scale 0, since a product with FLT_MIN would be subnormal, and slow.
    to.scale = largest <= FLT_MAX ? (largest ? scale : 0) : __builtin_nanf("");
    to.mean = int32_t(first + last) * (1.f / Length) * to.scale;
    to.correction = Dot::correction(first, last);
}

template <class Dot, int Length>
Packed round_rows(const Operand *x, ptrdiff_t i, ptrdiff_t p, ptrdiff_t rows, ptrdiff_t depth,
                  char *buffer) {
    const Matrix &a = x->matrix;
    const bool ready = needs_no_conversion<float>(a) && a.col_stride == sizeof(float);
    constexpr ptrdiff_t BYTES = sizeof(RoundedRun<Length>);
    alignas(64) float floats[RUN + Length];
    auto *to = (RoundedRun<Length> *)buffer;
    for (ptrdiff_t row = 0; row < rows; row++)
        for (ptrdiff_t start = 0; start < depth; start += RUN) {
            const ptrdiff_t n = min(RUN, depth - start);
            const char *from = address(&a, i + row, p + start);
            if (!ready || n % Length) {
                read_run(a, from, a.col_stride, n, floats);
                memset(floats + n, 0, Length * sizeof(float));
                from = (const char *)floats;
            }
            for (ptrdiff_t at = 0; at < n; at += Length)
                round_run<Dot>(from + at * sizeof(float), *to++);
        }
    return {buffer, ceil_div(depth, Length) * BYTES, BYTES};
}

// What must be added to unsigned bytes of Bits bits, for this Dot to read them.
template <class Dot, int Bits>
constexpr int SIGN_SHIFT = Dot::SIGNED && Bits == 8 ? -MIDDLE<8> : 0;

// Add one run's products to `totals`, row by row. a(i) is row i's run. quad(v, i) is quad i of
// vector v, and scale(v) is its scale. The loop over the quads is unrolled in parts of Unroll.
template <class Dot, int Bits, int Length, int Unroll, int Rows, int Vectors, class A, class Quad,
          class Scale>
INLINE void add_run(A a, Quad quad, Scale scale, Floats *totals) {
    constexpr int HALVES = Bits > Dot::BITS ? 2 : 1;
    auto each = [](auto f) INLINE_LAMBDA {
        UNROLLED for (int i = 0; i < Rows; i++) UNROLLED for (int v = 0; v < Vectors; v++) f(i, v);
    };
    // One row has the registers to take both halves in one pass, and so to decode each quad once.
    constexpr int AT_ONCE = Rows == 1 ? HALVES : 1;
    Words exact[Rows][Vectors] = {};
    UNROLLED for (int first = 0; first < HALVES; first += AT_ONCE) {
        Words sums[HALVES][Rows][Vectors] = {};
        if (!SIGN_SHIFT<Dot, Bits>)
            each([&](int i, int v) INLINE_LAMBDA {
                sums[HALVES - 1][i][v] = Dot::template start<Bits>(broadcast(a(i).correction));
            });
        NOT_UNROLLED for (size_t part = 0; part < Length / 4 / Unroll; part++)
            UNROLLED for (int step = 0; step < Unroll * AT_ONCE; step++) {
                const size_t index = part * Unroll + step / AT_ONCE;
                const int half = first + step % AT_ONCE;
                Words codes[Vectors];
                UNROLLED for (int v = 0; v < Vectors; v++) {
                    codes[v] = quad(v, index);
                    if (HALVES == 2) codes[v] = codes[v] >> 4 * half & 0x0f0f0f0f;
                    if (Rows > 1) codes[v] = hold(codes[v]);
                }
                each([&](int i, int v) INLINE_LAMBDA {
                    const Words four = broadcast(load<uint32_t>(a(i).codes + 4 * index));
                    Words &sum = sums[half][i][v];
                    sum = Dot::step(codes[v], four, sum);
                    // GCC would reorder the additions, for which AVX2 has too few registers.
                    if (VECTOR_BYTES == 32) sum = hold(sum);
                });
            }
        UNROLLED for (int half = first; half < first + AT_ONCE; half++)
            each([&](int i, int v) INLINE_LAMBDA {
                exact[i][v] = Dot::end(sums[half][i][v], 1 << 4 * half, exact[i][v]);
            });
    }
    // The two scales meet first, so that a huge one and a tiny one cannot overflow.
    each([&](int i, int v) INLINE_LAMBDA {
        const Floats both = scale(v) * a(i).scale;
        Floats &total = totals[i * Vectors + v];
        total = multiply_add(to_floats((Ints)exact[i][v]), both, total);
    });
}

template <class Dot, int Bits, int Length, int Rows>
NOINLINE void integer_strip(Tile &strip, const Panel &b) {
    constexpr int UNROLL = Dot::UNROLL < Length / 4 ? Dot::UNROLL : Length / 4;
    const ptrdiff_t a_stride = strip.a_stride;
    auto multiply = [&](const char *first, auto &runs, ptrdiff_t, auto &totals) INLINE_LAMBDA {
        auto a = [&](int i) -> auto & { return *(RoundedRun<Length> *)(first + i * a_stride); };
        // With 16 registers, the totals must wait in memory, and leave those to the run's sums.
        if constexpr (REGISTERS == 16 && Rows > 1) asm("" : "+m"(totals));
        add_run<Dot, Bits, Length, UNROLL, Rows, PANEL_VECTORS>(
            a, [&](int v, size_t i) { return runs[v].quads[i]; },
            [&](int v) { return runs[v].numbers.scale; }, totals);
        if (!b.offsets) return;
        UNROLLED for (int t = 0; t < Rows * PANEL_VECTORS; t++)
            totals[t] = multiply_add(broadcast(a(t / PANEL_VECTORS).mean),
                                     runs[t % PANEL_VECTORS].middle_run, totals[t]);
    };
    for_each_tile<Rows>(strip, b, Length, multiply);
}

// Any rows and columns.
template <class Dot>
void multiply_integers(const Tile *tile) {
    const Records b = records_of(*tile);
    Strip tall, single;
    const Widening widening = with_decoder(b.format, [&](auto decoder) {
        using D = decltype(decoder);
        // Narrow codes move to the middle of the widest that cost no more, and share their kernels.
        constexpr int BITS = D::BITS == 8 || Dot::BITS == 8 ? 8 : D::LENGTH == 16 ? 6 : 5;
        constexpr int SHIFT = MIDDLE<BITS> - MIDDLE<D::BITS> + SIGN_SHIFT<Dot, BITS>;
        tall = integer_strip<Dot, BITS, D::LENGTH, 4>;
        single = integer_strip<Dot, BITS, D::LENGTH, 1>;
        return Widening{widen_runs<D>, D::LENGTH, SHIFT};
    });
    cover(*tile, b, widening, 4, {tall, single});
}

template <class Dot, class D, int Rows>
NOINLINE void integer_streams(const Tile tile, const Records b) {
    for_each_run<D, Rows>(tile, b, [&](auto &rows, auto &runs, Floats *totals) INLINE_LAMBDA {
        auto a = [&](int i) -> auto & { return *(const RoundedRun<D::LENGTH> *)rows[i]; };
        Floats scales[STREAM_VECTORS];
        UNROLLED for (int v = 0; v < STREAM_VECTORS; v++) {
            const Numbers numbers = runs[v].template numbers<D>(b.format);
            scales[v] = numbers.scale;
            if (!b.format.offset) continue;
            UNROLLED for (int i = 0; i < Rows; i++) {
                Floats &total = totals[i * STREAM_VECTORS + v];
                total = multiply_add(broadcast(a(i).mean), numbers.middle_run<D>(), total);
            }
        }
        auto quad = [&](int v, size_t i) INLINE_LAMBDA {
            return add_to_bytes(D::quad(runs[v].words(), i), SIGN_SHIFT<Dot, D::BITS>);
        };
        add_run<Dot, D::BITS, D::LENGTH, Rows == 1 ? D::LENGTH / 4 : 2, Rows, STREAM_VECTORS>(
            a, quad, [&](int v) { return scales[v]; }, totals);
    });
}

// Up to eight rows. More repay widening, and so do four if the codes take much work to decode.
template <class Dot>
void few_rows_of_integers(const Tile *tile) {
    const Records b = records_of(*tile);
    const ptrdiff_t m = product_of(*tile).m;
    with_decoder(b.format, [&](auto decoder) {
        using D = decltype(decoder);
        if (m <= (IS_PLAIN<D> ? 1 : 3)) integer_streams<Dot, D, 1>(*tile, b);
        else if constexpr (!IS_PLAIN<D>) multiply_integers<Dot>(tile);
        else if (m == 2) integer_streams<Dot, D, 2>(*tile, b);
        else integer_streams<Dot, D, 4>(*tile, b);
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
        using Dot = typename F::Dot;
        USE_KERNEL(multiply_integers<Dot>);
        auto rounding = [](auto d) -> PackFn { return round_rows<Dot, d.LENGTH>; };
        plan.a = {with_decoder(product.block_format, rounding), COPY};
        if (product.block_format.bits) {
            // Five rows would be rounded up to eight.
            if (m <= 8 && m != 5) USE_KERNEL(few_rows_of_integers<Dot>);
            use_records(plan);
        } else {  // The copy stays in L2.
            constexpr ptrdiff_t SIDE = 512;
            const ptrdiff_t mc = even_step(m, SIDE, family.mr), nc = min(n, SIDE / 2);
            plan.sizes = {mc, nc, mc, even_step(k, SIDE, K_UNIT), nc};
            plan.b = {pack_records, COPY};
        }
        complete(plan);
    }
};

}  // namespace
