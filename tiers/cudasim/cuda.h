// The CUDA language, as far as a matrix product needs it. This comes before a kernel's source.
#pragma once
#include <math.h>

#include "simulator.h"
#include "entry.h"

extern "C" int printf(const char*, ...);

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))

#define threadIdx (simulator::thread_index())
#define blockIdx (simulator::block_index())
#define blockDim (simulator::block_size())
#define gridDim (simulator::grid_size())
constexpr int warpSize = simulator::WARP;

#define __syncthreads() simulator::barrier({__FILE__, __LINE__})
// A statement, so that anywhere else the compiler's error shows this name.
#define CUDASIM_NEEDS_SHARED_VARIABLES_INSIDE_A_FUNCTION do {} while (0)

namespace simulator {

// An access that the compiler can neither split nor merge, so that it counts as one.
template <typename T>
__forceinline__ void assign(T* to, const T* from) {
    touch(from, sizeof(T), LOAD);
    touch(to, sizeof(T), STORE);
    copy(to, from);
}

template <typename T>
UNCHECKED T shuffle(unsigned mask, T value, int from) {
    copy(&value, exchange("a shuffle", mask, &value, sizeof value)[from].bytes);
    return value;
}

// compiler.py rewrites each __shared__ declaration into a call of this.
template <typename T, typename Declaration, int NTH>
UNCHECKED T& shared_variable(const char* name) {
    static char key;
    return *static_cast<T*>(shared(&key, sizeof(T), alignof(Declaration), name));
}

}  // namespace simulator

namespace ptx { using namespace simulator::ptx; }

inline void __syncwarp(unsigned mask = ~0u) {
    simulator::exchange("__syncwarp", mask, nullptr, 0, true);
}

// A warp falls into groups of `width` lanes. A lane that looks past its group gets its own value.
template <typename T>
T __shfl_sync(unsigned mask, T value, int from, int width = warpSize) {
    return simulator::shuffle(mask, value, (simulator::lane() & -width) + (from & (width - 1)));
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, int by, int width = warpSize) {
    const int lane = simulator::lane();
    return simulator::shuffle(mask, value, lane % width + by < width ? lane + by : lane);
}

template <typename T>
T __shfl_up_sync(unsigned mask, T value, int by, int width = warpSize) {
    const int lane = simulator::lane();
    return simulator::shuffle(mask, value, lane % width >= by ? lane - by : lane);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
    const int lane = simulator::lane(), from = lane ^ bits;
    return simulator::shuffle(mask, value, from / width <= lane / width ? from : lane);
}

// Threads take turns, so this is atomic as it stands.
template <typename T, typename U>
UNCHECKED T atomicAdd(T* address, U value) {
    simulator::touch(address, sizeof(T), simulator::ATOMIC);
    const T old = *address;
    *address = old + T(value);
    return old;
}

#define SIMULATOR_VECTOR(NAME, T, N, ...)                                          \
    struct alignas(N * sizeof(T)) NAME {                                           \
        T __VA_ARGS__;                                                             \
        NAME() = default;                                                          \
        template <typename... Rest>                                                \
        NAME(T first, Rest... rest) {                                              \
            const T values[N] = {first, T(rest)...};                               \
            simulator::copy(this, values);                                         \
        }                                                                          \
        __forceinline__ NAME(const NAME& from) { simulator::assign(this, &from); } \
        __forceinline__ NAME& operator=(const NAME& from) {                        \
            return simulator::assign(this, &from), *this;                          \
        }                                                                          \
    };                                                                             \
    template <typename... Values>                                                  \
    NAME make_##NAME(Values... values) {                                           \
        return NAME(values...);                                                    \
    }
SIMULATOR_VECTOR(float2, float, 2, x, y)
SIMULATOR_VECTOR(float4, float, 4, x, y, z, w)
SIMULATOR_VECTOR(double2, double, 2, x, y)
SIMULATOR_VECTOR(int2, int, 2, x, y)
SIMULATOR_VECTOR(int4, int, 4, x, y, z, w)
SIMULATOR_VECTOR(uint4, unsigned, 4, x, y, z, w)

template <typename T> T __ldg(const T* address) { return *address; }
template <typename T, typename U> auto min(T x, U y) { return y < x ? y : x; }
template <typename T, typename U> auto max(T x, U y) { return y > x ? y : x; }
template <typename T> T abs(T x) { return x < 0 ? -x : x; }
inline unsigned __float_as_uint(float x) { return simulator::bits_as<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return simulator::bits_as<float>(x); }
