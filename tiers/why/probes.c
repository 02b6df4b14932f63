/* The loops that costs.py times. */
#include <stdint.h>

#if defined(__AVX512F__)
int vector_bytes = 64;
#elif defined(__AVX__)
int vector_bytes = 32;
#else
int vector_bytes = 16;
#endif

/* Multiply-adds, of which each waits for the one before. */
void chain(int count) {
    volatile float one = 1;
    float x = one, y = one, z = x - y;
    while (count--) x = x * y + z;
    one = x;
}

/* Loads, of which none waits for another. */
void visit(const volatile char *memory, const uint32_t *offsets, int count, int repeats) {
    while (repeats--)
#pragma GCC unroll 8
        for (int i = 0; i < count; i++) (void)memory[offsets[i]];
}
