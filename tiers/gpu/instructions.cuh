// The single GPU instructions that we ask for by name. cudasim does not run this file: it has its
// own version of each function, in tiers/cudasim/instructions.h.
#pragma once
#ifdef __CUDACC__
namespace ptx {

// One instruction moves a vector of up to 16 bytes, if its address is a multiple of its size.
template <typename T, int N>
struct alignas(N * sizeof(T)) Vector {
    T at[N];
};

template <int N, typename T>
__device__ __forceinline__ Vector<T, N> load(const T* from) {
    return *reinterpret_cast<const Vector<T, N>*>(from);
}

template <int N, typename T>
__device__ __forceinline__ void store(T* to, Vector<T, N> vector) {
    *reinterpret_cast<Vector<T, N>*>(to) = vector;
}

__device__ __forceinline__ float half_to_float(unsigned short bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

__device__ __forceinline__ unsigned short float_to_half(float x) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

// The rest needs compute capability 8.0.

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
    return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Start to copy 16 bytes from global to shared memory, and go on without waiting.
__device__ __forceinline__ void copy_async(void* to, const void* from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :: "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)) : "memory");
}

// Like copy_async, but read only the first `bytes` of the 16, and write zeros for the rest.
__device__ __forceinline__ void copy_async(void* to, const void* from, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(bytes)
                 : "memory");
}

// The same for one word, which may go anywhere: `bytes` is 4 or 0.
__device__ __forceinline__ void copy_word_async(void* to, const void* from, int bytes) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;"
                 :: "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(bytes)
                 : "memory");
}

// Close a group: the copies that this thread has started since the last group.
__device__ __forceinline__ void commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Wait until only this thread's PENDING newest groups may still be under way.
template <int PENDING>
__device__ __forceinline__ void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
}

// A warp loads four 8 x 8 matrices of 16-bit numbers from shared memory. Lane 8q + r gives the
// address of row r of matrix q. Lane 4g + t receives in out[q] elements 2t and 2t + 1 of row g
// of matrix q, or of its column g if TRANSPOSE.
template <bool TRANSPOSE>
__device__ __forceinline__ void load_matrices(unsigned (&out)[4], const void* row) {
    if constexpr (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(shared_address(row)) : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(shared_address(row)) : "memory");
}

// A warp does C += A B on its tensor core, where A is 16 x 16 and B is 16 x 8, in float16 or
// bfloat16, and C is float32. Each register of A and B holds two numbers. Lane 4g + t has:
//     a[0] = A[g][2t, 2t+1]      a[2] = A[g][2t+8, 2t+9]      c[0], c[1] = C[g][2t, 2t+1]
//     a[1] = A[g+8][2t, 2t+1]    a[3] = A[g+8][2t+8, 2t+9]    c[2], c[3] = C[g+8][2t, 2t+1]
//     b[0] = B[2t, 2t+1][g]      b[1] = B[2t+8, 2t+9][g]
template <bool BFLOAT16>
__device__ __forceinline__ void mma(float (&c)[4], const unsigned (&a)[4], const unsigned* b) {
    if constexpr (BFLOAT16)
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    else
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// mma for int8, where A is 16 x 32. Each register holds four numbers where it held two. Sums wrap.
__device__ __forceinline__ void mma(unsigned (&c)[4], const unsigned (&a)[4], const unsigned* b) {
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// mma for float64, where A is 16 x 4, in two halves. Lane 4g + t has a[0] = A[g][t],
// a[1] = A[g+8][t] and b[0] = B[t][g].
__device__ __forceinline__ void mma(double (&c)[4], const double (&a)[2], const double* b) {
#pragma unroll
    for (int h = 0; h < 2; ++h)
        asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 "
                     "{%0, %1}, {%2}, {%3}, {%0, %1};"
                     : "+d"(c[2 * h]), "+d"(c[2 * h + 1]) : "d"(a[h]), "d"(b[0]));
}

// Round two numbers to 16 bits each. `first` takes the lower half, and so the lower address.
template <bool BFLOAT16>
__device__ __forceinline__ unsigned pack(float first, float second) {
    unsigned pair;
    if constexpr (BFLOAT16)
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    else
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

// 2 to the x, and 1 / x. Each is one instruction, wrong in the last bit or two, and gives 0 in
// place of a subnormal number.
__device__ __forceinline__ float power_of_two(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ __forceinline__ float reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// fmaxf, but NaN stays.
__device__ __forceinline__ float at_least(float x, float floor) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(floor));
    return x;
}

}  // namespace ptx
#endif
