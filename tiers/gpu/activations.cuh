// The activations, for epilogue.cuh. Where `activation` is a constant, only its case is compiled.
#pragma once
#include "job.cuh"

// relu and relu6. NaN fails both comparisons, so it stays.
template <typename T>
__device__ __forceinline__ T clip(T x, Activation activation) {
    if (activation == RELU6 && x > 6) return 6;
    return (activation == RELU || activation == RELU6) && x <= 0 ? 0 : x;
}

template <typename T>
__device__ T sigmoid(T x) {
    T small = exp(-fabs(x));  // This cannot overflow.
    return (x < 0 ? small : 1) / (1 + small);
}

template <typename T>
__device__ T activate(T x, Activation activation) {
    T gate;
    switch (activation) {
        case NONE:
        case RELU:
        case RELU6: return clip(x, activation);
        case TANH: return tanh(x);
        case SIGMOID: return sigmoid(x);
        case SILU: gate = sigmoid(x); break;
        case GELU: gate = erfc(x * T(-0.70710678118654752)) / 2; break;
        // (1 + tanh(u)) / 2 = sigmoid(2u), which does not cancel.
        case GELU_TANH:
            gate = sigmoid(T(1.5957691216057307) * (x + T(0.044715) * x * x * x));
            break;
        default: return __uint_as_float(0x7fffffff);  // NaN: this activation has no case yet.
    }
    return gate == 0 ? 0 : x * gate;  // At -inf the limit is 0, but the product NaN.
}

// log2 of the normal distribution's mass above t, for t from 0 to 16, where the mass has fallen to
// 0. It is nearly a parabola, so a polynomial gives the mass to within 4 float32 epsilons.
// gelu(x) = relu(x) - |x| * mass(|x|), which is much quicker than erfc.
__device__ __forceinline__ float log2_of_normal_tail(float t) {
    constexpr float FIT[] = {-5.18863398e-4f, 7.38723157e-3f, -5.25380861e-2f,
                             -0.459276618f,   -1.15108317f,   -1.00000083f};
    float sum = FIT[0];
#pragma unroll
    for (int i = 1; i < 6; ++i) sum = sum * t + FIT[i];
    return sum;
}

// `activate` for a result of 16 bits, from compute capability 8.0. The tensor cores stand idle
// meanwhile, so it avoids the library's functions and division, which halved the speed of a layer
// on an H200.
__device__ __forceinline__ float activate_quickly(float x, Activation activation) {
    constexpr float MINUS_LOG2_E = -1.44269504f, GELU_SCALE = 1.59576912f * MINUS_LOG2_E;
    const float finite = ptx::at_least(x, -3e38f);  // -inf times a gate of 0 would be NaN.
    const float size = fminf(fabsf(x), 16);
    // sigmoid(y), given y * MINUS_LOG2_E. It has no subnormals, so it serves only as a factor.
    const auto gate = [](float scaled) { return ptx::reciprocal(1 + ptx::power_of_two(scaled)); };
    switch (activation) {
        case RELU: return ptx::at_least(x, 0);
        case GELU: return ptx::at_least(x, 0) - size * ptx::power_of_two(log2_of_normal_tail(size));
        case GELU_TANH: return finite * gate(x * (GELU_SCALE + GELU_SCALE * 0.044715f * x * x));
        case SILU: return finite * gate(x * MINUS_LOG2_E);
        case SIGMOID: {
            // small is exp(y), as the square of a root that is never subnormal. The factor between
            // restores what the rounding of `power` has lost.
            const float y = ptx::at_least(-fabsf(x), -128), power = -y * MINUS_LOG2_E;
            const float root = ptx::power_of_two(power / 2);
            const float small = root * (1 + fmaf(power, -0.693147182f, y)) * root;
            return (x < 0 ? small : 1) * ptx::reciprocal(1 + small);
        }
        default: return activate(x, activation);
    }
}
