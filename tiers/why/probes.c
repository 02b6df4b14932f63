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

/* Loads, of which none waits for another. count is a multiple of 4. */
void visit(const volatile char *memory, const uint32_t *offsets, int count, int repeats) {
    while (repeats--)
        for (const uint32_t *at = offsets; at < offsets + count; at += 4)
            (void)(memory[at[0]] + memory[at[1]] + memory[at[2]] + memory[at[3]]);
}
