// The functions of tiers/gpu/instructions.cuh, as the PTX manual defines their instructions.
#pragma once

namespace ptx {

template <typename T, int N>
struct alignas(N * sizeof(T)) Vector {
    T at[N];
};

template <int N, typename T>
__forceinline__ Vector<T, N> load(const T* from) {
    Vector<T, N> vector;
    simulator::touch(from, sizeof vector, sizeof vector, simulator::LOAD);
    simulator::copy(&vector, from);
    const Vector<T, N> unshared = vector;  // Nothing points at this one, so it needs no checks.
    return unshared;
}

template <int N, typename T>
__forceinline__ void store(T* to, Vector<T, N> vector) {
    simulator::touch(to, sizeof vector, sizeof vector, simulator::STORE);
    simulator::copy(reinterpret_cast<Vector<T, N>*>(to), &vector);
}

using simulator::half_to_float, simulator::float_to_half;
using simulator::shared_address, simulator::commit_copies;

__forceinline__ void copy_async(void* to, const void* from, int bytes = 16) {
    simulator::copy_async(to, from, 16, bytes);
}

__forceinline__ void copy_word_async(void* to, const void* from, int bytes) {
    simulator::copy_async(to, from, 4, bytes);
}

template <int PENDING>
void wait_for_copies() {
    simulator::wait_for_copies(PENDING);
}

template <bool TRANSPOSE>
__forceinline__ void load_matrices(unsigned (&out)[4], const void* row) {
    simulator::load_matrices(out, row, TRANSPOSE);
}

template <bool BFLOAT16>
__forceinline__ void mma(float (&c)[4], const unsigned (&a)[4], const unsigned* b) {
    simulator::mma(c, a, b, BFLOAT16);
}

inline void mma(unsigned (&c)[4], const unsigned (&a)[4], const unsigned* b) {
    simulator::mma(c, a, b);
}

inline void mma(double (&c)[4], const double (&a)[2], const double* b) {
    for (int h = 0; h < 2; ++h) simulator::mma(&c[2 * h], a[h], b[0]);
}

template <bool BFLOAT16>
unsigned pack(float first, float second) {
    const auto round = BFLOAT16 ? simulator::float_to_bfloat16 : simulator::float_to_half;
    return round(first) | unsigned(round(second)) << 16;
}

// These two flush subnormal results to zero.
inline float flushed(float x) { return fabsf(x) < 0x1p-126f ? 0 * x : x; }
inline float power_of_two(float x) { return flushed(exp2f(x)); }
inline float reciprocal(float x) { return flushed(1 / x); }

inline float at_least(float x, float floor) { return x <= floor ? floor : x; }

}  // namespace ptx
