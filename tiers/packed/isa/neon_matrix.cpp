// Arm's matrix instructions, smmla and bfmmla, as a Unit of formats/units.h. One vector holds 8
// bytes of each of two rows of a, another of two columns of b, and a third their 2 x 2 sums.
#ifdef __aarch64__
#include "neon_extensions.h"

#include "../formats/units.h"

namespace {

struct Mmla {
    static constexpr ptrdiff_t ROWS = 12, COLS = 8, STEP_BYTES = 8, ABREAST = COLS, GROUP_BYTES = 8;

    static void begin() {}
    static void end() {}

    template <class Sum>
    static INLINE void add(Words a, Words b, Words &sums) {
        if constexpr (KIND<Sum> == REAL)
            asm(EXTENDED "bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(a), "w"(b));
        else asm(EXTENDED "smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    }

    template <int AParts, int BParts, class Sum, class Meanwhile>
    static INLINE void multiply(ptrdiff_t steps, const char *a, const char *b,
                                Sum (&sums)[ROWS][COLS], Meanwhile meanwhile) {
        static_assert(AParts == 1 && BParts == 1);
        for (ptrdiff_t p = 0; p < steps; p++) meanwhile();
        Words squares[ROWS / 2][COLS / 2] = {};
        for (; steps > 0; steps--, a += ROWS * STEP_BYTES, b += COLS * STEP_BYTES) {
            Words cols[COLS / 2];
            UNROLLED for (int j = 0; j < COLS / 2; j++) cols[j] = load<Words>(b + j * VECTOR_BYTES);
            UNROLLED for (int i = 0; i < ROWS / 2; i++) {
                const Words rows = load<Words>(a + i * VECTOR_BYTES);
                UNROLLED for (int j = 0; j < COLS / 2; j++) add<Sum>(rows, cols[j], squares[i][j]);
                asm volatile("");  // Or GCC would load all of a at once, into too many registers.
            }
        }
        UNROLLED for (int i = 0; i < ROWS; i++)
            UNROLLED for (int j = 0; j < COLS; j += 2)
                store(&sums[i][j], ((Vector<uint64_t>)squares[i / 2][j / 2])[i % 2]);
    }
};

}  // namespace

// By their peaks, they are twice as quick as sdot and as float32.
extern "C" void add_neon_i8mm(Isa *isa) { isa->bytes = byte_family<Mmla>(0.25); }
extern "C" void add_neon_bf16(Isa *isa) { isa->bfloat16 = bfloat16_family<Mmla>(0.5); }
#endif
