// The instructions that NVIDIA's Hopper GPUs (compute capability 9.0) add, one function each. They
// compile only for sm_90a. cudasim has its own version of each, in tiers/cudasim/instructions.h.
#pragma once
#include "instructions.cuh"
#ifdef __CUDACC__
namespace ptx {

// True in one lane of a whole warp, and always the same one. Unlike `lane == 0`, it lets the
// compiler see that a single thread takes the branch.
__device__ __forceinline__ bool elected() {
    unsigned chosen;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(chosen));
    return chosen;
}

// ---- Clusters: blocks that run at the same time, and can reach each other's shared memory.

// Wait for all the threads of the cluster. Of their writes, it makes only `init` visible.
__device__ __forceinline__ void sync_cluster() {
    asm volatile("fence.mbarrier_init.release.cluster;"
                 "barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// ---- Barriers in shared memory. Unlike at __syncthreads(), to arrive and to wait are separate. A
// phase of a barrier ends when it has had all its arrivals, and all the bytes that they announced.
// The next begins at once. Phases count from 0, and a phase's parity is its number modulo 2.

struct Barrier {
    unsigned long long opaque;
};

__device__ __forceinline__ void init(Barrier& barrier, unsigned arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                 :: "r"(shared_address(&barrier)), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void arrive(Barrier& barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
                 :: "r"(shared_address(&barrier)) : "memory");
}

// Arrive at the barrier that lies at the same place in block `rank` of the cluster.
__device__ __forceinline__ void arrive_in_block(Barrier& barrier, unsigned rank) {
    asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
                 "  mbarrier.arrive.shared::cluster.b64 _, [there]; }"
                 :: "r"(shared_address(&barrier)), "r"(rank) : "memory");
}

// Arrive, and keep this phase open until copies have delivered so many bytes.
__device__ __forceinline__ void arrive_expecting(Barrier& barrier, unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :: "r"(shared_address(&barrier)), "r"(bytes) : "memory");
}

// Wait while the phase under way has this parity. So on a new barrier, parity 1 does not wait.
__device__ __forceinline__ void wait(Barrier& barrier, unsigned parity) {
    unsigned over;
    do {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                     "  selp.u32 %0, 1, 0, p; }"
                     : "=r"(over) : "r"(shared_address(&barrier)), "r"(parity) : "memory");
    } while (!over);
}

// ---- TMA, the copy engine. One thread asks it to move a box: a rectangle of one matrix in a
// stack. A line is a run of elements that are neighbours in memory.

// The stack's address, sizes and strides, the box's size, and the swizzle. tensor_map.py makes one.
struct alignas(64) TensorMap {
    unsigned long long opaque[16];
};

// A box's first element. x runs through memory, y counts lines, and z matrices.
struct Corner {
    int x, y, z;
};

// TMA and wgmma have their own path to shared memory. Show them what this thread has written.
__device__ __forceinline__ void publish_shared() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Start to load a box. What lies outside the stack arrives as 0, and the barrier counts it too.
__device__ __forceinline__ void load_box(void* to, const TensorMap& map, Corner at, Barrier& full) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4}], [%5];"
                 :: "r"(shared_address(to)), "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z),
                    "r"(shared_address(&full)) : "memory");
}

// The same, into each block of the cluster whose bit is set. Each one's own barrier counts it.
__device__ __forceinline__ void multicast_box(void* to, const TensorMap& map, Corner at,
                                              Barrier& full, unsigned short blocks) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;"
                 :: "r"(shared_address(to)), "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z),
                    "r"(shared_address(&full)), "h"(blocks) : "memory");
}

// Start to store a box, as a group of its own. What lies outside the stack is dropped, but only in
// whole pieces of 16 bytes: a line that ends inside one is overrun.
__device__ __forceinline__ void store_box(const TensorMap& map, Corner at, const void* from) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
                 "cp.async.bulk.commit_group;"
                 :: "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(shared_address(from))
                 : "memory");
}

// Wait until only this thread's PENDING newest stores may still be reading shared memory.
template <int PENDING>
__device__ __forceinline__ void wait_for_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(PENDING) : "memory");
}

// ---- wgmma. A warpgroup is warps 4w to 4w + 3, and all its threads make the same calls.

// Return a descriptor, which tells wgmma where an operand lies in swizzled lines of 128 bytes.
// `eight_lines` is the distance to the next eight, and `next_box`, if lines run across k, to the
// next 64 rows. To move the start by some bytes, add a sixteenth of them to the descriptor.
__device__ __forceinline__ unsigned long long describe(const void* start, unsigned next_box,
                                                       unsigned eight_lines) {
    // The mask removes the block's rank in its cluster, which is in the high bits of an address.
    const unsigned low = (shared_address(start) & 0x3ffff) / 16 | next_box / 16 << 16;
    const unsigned high = eight_lines / 16 | 1u << 30;
    return static_cast<unsigned long long>(high) << 32 | low;
}

// Hand the sums' registers over to the tensor cores.
__device__ __forceinline__ void begin_products() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Close a group: the products started since the last group.
__device__ __forceinline__ void commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Wait until only this warp's PENDING newest groups may still be under way.
template <int PENDING, int COUNT>
__device__ __forceinline__ void wait_for_products(float (&c)[COUNT]) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
    // This emits nothing. It stops the compiler from using a sum before the wait.
    if constexpr (PENDING == 0)
#pragma unroll
        for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(c[i]));
}

// The instruction names every one of its registers, so macros spell them out.
#define NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, " \
    "%17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_64 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, " \
    "%45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_128 NAMES_64 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, " \
    "%77, %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, " \
    "%95, %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, " \
    "%111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, " \
    "%126, %127"
#define SUMS_4(i) "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define SUMS_128(i) SUMS_64(i), SUMS_64(i + 64)
#define WGMMA_OF(TYPE, N, COUNT, A, B, ADD, TRANSPOSE_A, TRANSPOSE_B)                          \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %" #ADD ", 0;"                                \
                 "  wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TYPE "." TYPE             \
                 " {" NAMES_##COUNT "}, %" #A ", %" #B ", p, 1, 1, %" #TRANSPOSE_A ", %"       \
                 #TRANSPOSE_B "; }"                                                            \
                 : SUMS_##COUNT(0)                                                             \
                 : "l"(a), "l"(b), "r"(unsigned(add)), "n"(int(!A_MAJOR_K)), "n"(int(!B_MAJOR_K)))
#define WGMMA(...) \
    if constexpr (BFLOAT16) WGMMA_OF("bf16", __VA_ARGS__); else WGMMA_OF("f16", __VA_ARGS__)

// A warpgroup starts C = A B, or C += A B if `add`. A is 64 x 16 and B is 16 x 2 COUNT, both in
// shared memory. MAJOR_K says that an operand's lines run along k. Lane 4g + t of warp w has
//     c[4j], c[4j+1] = C[16w+g][8j+2t, 8j+2t+1]      c[4j+2], c[4j+3] = the same, 8 rows down.
template <bool BFLOAT16, bool A_MAJOR_K, bool B_MAJOR_K, int COUNT>
__device__ __forceinline__ void wgmma(float (&c)[COUNT], unsigned long long a,
                                      unsigned long long b, bool add) {
    static_assert(COUNT == 32 || COUNT == 64 || COUNT == 128);
    if constexpr (COUNT == 32) { WGMMA(64, 32, 32, 33, 34, 35, 36); }
    if constexpr (COUNT == 64) { WGMMA(128, 64, 64, 65, 66, 67, 68); }
    if constexpr (COUNT == 128) { WGMMA(256, 128, 128, 129, 130, 131, 132); }
}

// The reverse of load_matrices. Lane 8q + r gives the address of row r of matrix q, and lane
// 4g + t has in pairs[q] elements 2t and 2t + 1 of its row g.
__device__ __forceinline__ void store_matrices(void* row, const unsigned* pairs) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :: "r"(shared_address(row)), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]),
                    "r"(pairs[3]) : "memory");
}

}  // namespace ptx
#endif
