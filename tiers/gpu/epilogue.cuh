// The epilogue: scale a sum, add c and the bias, apply the activation, round and store. Begin with
// `finish`, at the end, which serves any job. Faster kernels are compiled for the result's type,
// and call `finish_as` with it.
#pragma once
#include "activations.cuh"

using ptx::Vector;

// Stands for the type of a result whose dtype is read from the job, at run time.
struct Any {};
template <typename T> constexpr bool is_any = false;
template <> constexpr bool is_any<Any> = true;

template <typename T>
__device__ __forceinline__ T times(T factor, T x) {
    // A real factor scales each part, since (1 + 0i) * inf would be NaN.
    if constexpr (is_complex<T>)
        if (factor.imag == 0) return {factor.real * x.real, factor.real * x.imag};
    return factor * x;
}

// Apply the activation, and round once.
template <typename Result, typename T>
__device__ __forceinline__ Result rounded(T x, Activation activation) {
    // Integers wrap first, since relu must see the sign that the result will have.
    if constexpr (is_integer<T>) return clip(Result(x), activation);
    else if constexpr (sizeof(Result) == 2) return Result(activate_quickly(x, activation));
    else return Result(activate(x, activation));
}

// The same for two neighbours of 16 bits, which one instruction rounds into the halves of a word.
template <typename Result>
__device__ __forceinline__ unsigned rounded_pair(const float* x, Activation activation) {
    return ptx::pack<dtype_of<Result> == BFLOAT16>(activate_quickly(x[0], activation),
                                                   activate_quickly(x[1], activation));
}

template <typename T>
__device__ __forceinline__ void put(void* to, T x) { *static_cast<T*>(to) = x; }

// Apply the activation, round once and store, for any dtype.
template <typename T>
__device__ void write(void* to, DType dtype, T x, Activation activation) {
    if constexpr (is_complex<T>) {
        if (dtype == COMPLEX64) put(to, Complex<float>(x));
        else put(to, Complex<double>(x));
    } else if constexpr (is_integer<T>) {
        switch (dtype) {
            case INT8: return put(to, rounded<signed char>(x, activation));
            case UINT8: return put(to, rounded<unsigned char>(x, activation));
            case INT16: return put(to, rounded<short>(x, activation));
            case UINT16: return put(to, rounded<unsigned short>(x, activation));
            case INT32: return put(to, rounded<int>(x, activation));
            case UINT32: return put(to, rounded<unsigned>(x, activation));
            case INT64: return put(to, rounded<long long>(x, activation));
            default: return put(to, rounded<unsigned long long>(x, activation));
        }
    } else {
        x = activate(x, activation);
        switch (dtype) {
            case FLOAT16: return put(to, Half(x));
            case BFLOAT16: return put(to, BFloat16(x));
            case FLOAT32: return put(to, float(x));
            default: return put(to, double(x));
        }
    }
}

// Are out, c and the bias, where present, made of aligned vectors of N results?
template <typename Result, int N>
__device__ __forceinline__ bool finishes_vectors(const Job& job) {
    const auto fits = [](const Stack& x) {
        const Index starts = reinterpret_cast<Index>(x.data) | x.batch_stride | x.row_stride;
        return !x.data || (x.col_stride == sizeof(Result) && starts % (N * sizeof(Result)) == 0);
    };
    return job.n % N == 0 && fits(job.out) && fits(job.c) && fits(job.bias);
}

// Finish N sums that are neighbours in a row, from out[row, col] on. Unless Result is Any, c and
// the bias have that type too. Unless N is 1, all three are read and written as vectors.
template <typename Result, int N>
__device__ __forceinline__ void finish_as(const Job& job, Index row, Index col, const Sum* sums,
                                          Sum alpha, const Activation& activation) {
    Sum values[N];
#pragma unroll
    for (int e = 0; e < N; ++e) values[e] = times(alpha, sums[e]);
    const auto add = [&](const Stack& x, Sum factor) {
        if constexpr (is_any<Result>) {
            values[0] += times(factor, read(x, row, col));
        } else {
            const auto terms = ptx::load<N>(reinterpret_cast<const Result*>(address(x, row, col)));
#pragma unroll
            for (int e = 0; e < N; ++e) values[e] += factor * Sum(terms.at[e]);
        }
    };
    if (job.c.data) add(job.c, job.beta);
    if (job.bias.data) add(job.bias, 1);

    char* to = address(job.out, row, col);
    if constexpr (is_any<Result>) {
        write(to, job.out.dtype, values[0], activation);
    } else if constexpr (sizeof(Result) == 2 && N > 1) {
        Vector<unsigned, N / 2> pairs;
#pragma unroll
        for (int e = 0; e < N / 2; ++e)
            pairs.at[e] = rounded_pair<Result>(&values[2 * e], activation);
        ptx::store(reinterpret_cast<unsigned*>(to), pairs);
    } else {
        Vector<Result, N> results;
#pragma unroll
        for (int e = 0; e < N; ++e) results.at[e] = rounded<Result>(values[e], activation);
        ptx::store(reinterpret_cast<Result*>(to), results);
    }
}

// Write out[row, col]. It is not inlined, as a kernel may have 128 sums a thread to finish.
__device__ __noinline__ void finish(const Job& job, Index row, Index col, Sum sum) {
    finish_as<Any, 1>(job, row, col, &sum, job.alpha, job.activation);
}
