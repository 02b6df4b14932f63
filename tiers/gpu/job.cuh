// The first argument of every kernel: out = activation(alpha * a b + beta * c + bias).
#pragma once
#include "numbers.cuh"

// The accumulator, chosen when the kernel is compiled: unsigned, unsigned long long, float,
// double, or a Complex. A stack's dtype is read at run time, so one kernel serves any mix.
using Sum = SUM;
using Index = long long;

// In the order of ACTIVATIONS in tiers/core.
enum Activation : int { NONE, RELU, RELU6, GELU, GELU_TANH, SIGMOID, TANH, SILU };

// A stack of matrices, with strides in bytes. A transpose swaps two of them, and a broadcast
// makes one zero. An absent matrix has a null address.
struct Stack {
    char* data;
    Index batch_stride, row_stride, col_stride;
    DType dtype;
    int conjugate;
};

// `_struct_of` in kernel.py has the same fields.
struct Job {
    Stack a, b, c, bias, out;
    Index m, n, k;
    Sum alpha, beta;
    Activation activation;
};

// The grid's z axis is the batch.
__device__ __forceinline__ char* address(const Stack& x, Index row, Index col) {
    return x.data + blockIdx.z * x.batch_stride + row * x.row_stride + col * x.col_stride;
}

// x[row, col], widened to the accumulator. Every thread takes the same branch, so it is cheap.
template <typename T = Sum>
__device__ __forceinline__ T read(const Stack& x, Index row, Index col) {
    const void* from = address(x, row, col);
    T value = holds<T>(x.dtype) ? *static_cast<const T*>(from) : convert<T>(from, x.dtype);
    if constexpr (is_complex<T>) value.imag = x.conjugate ? -value.imag : value.imag;
    return value;
}
