// CUDA's runtime, as far as a function that launches kernels needs it. Each call ends before it
// returns, and a fault is reported by host.py, so all of them succeed.
#pragma once
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef __noinline__  // The C++ library uses this word for itself.
#define __noinline__

typedef unsigned uint;
typedef struct Stream* cudaStream_t;
typedef struct Event* cudaEvent_t;
enum cudaError_t { cudaSuccess };
enum cudaMemcpyKind {
    cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault
};

namespace simulator {

// host.py fills this in.
struct Host {
    void* (*allocate)(size_t bytes);
    void (*release)(void* address);
    void (*launch)(void (*entry)(void**), void* arguments, dim3* sizes, size_t shared_bytes);
};
extern "C" {
__attribute__((visibility("default"))) Host simulator_host;
}

struct Dim3 : dim3 {
    constexpr Dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : dim3{x, y, z} {}
    constexpr Dim3(dim3 sizes) : dim3(sizes) {}
};

// host.py rewrites kernel<<<grid, block>>> into a call of this. The arguments follow it.
template <typename Kernel>
auto configure(Kernel kernel, Dim3 grid, Dim3 block, size_t shared_bytes = 0, cudaStream_t = 0) {
    return [=](auto... values) {
        auto bound = [kernel, values...] { kernel(values...); };
        using Bound = decltype(bound);
        // A thread may not read the host's stack, so it takes a copy.
        const auto entry = [](void** from) {
            alignas(Bound) char mine[sizeof(Bound)];
            copy(reinterpret_cast<Bound*>(mine), from);
            (*reinterpret_cast<Bound*>(mine))();
        };
        dim3 sizes[] = {grid, block};
        simulator_host.launch(entry, &bound, sizes, shared_bytes);
    };
}

template <typename... Ignored>
cudaError_t succeed(Ignored...) { return cudaSuccess; }

}  // namespace simulator

#define dim3 simulator::Dim3

template <typename T>
cudaError_t cudaMalloc(T** address, size_t bytes) {
    return simulator::succeed(*address = static_cast<T*>(simulator::simulator_host.allocate(bytes)));
}
inline cudaError_t cudaFree(const void* address) {
    return simulator::simulator_host.release(const_cast<void*>(address)), cudaSuccess;
}
inline const char* cudaGetErrorString(cudaError_t) { return "no error"; }

#define cudaMallocManaged cudaMalloc
#define cudaMemcpy(to, from, bytes, ...) simulator::succeed(memmove(to, from, bytes))
#define cudaMemcpyAsync cudaMemcpy
#define cudaMemset(to, byte, bytes) simulator::succeed(memset(to, byte, bytes))
#define cudaMemsetAsync(to, byte, bytes, ...) cudaMemset(to, byte, bytes)
#define cudaFuncSetAttribute(...) cudaSuccess
#define cudaDeviceSynchronize simulator::succeed
#define cudaStreamSynchronize simulator::succeed
#define cudaGetLastError simulator::succeed
#define cudaPeekAtLastError simulator::succeed
#define cudaEventCreate simulator::succeed
#define cudaEventRecord simulator::succeed
#define cudaEventSynchronize simulator::succeed
#define cudaEventElapsedTime simulator::succeed
#define cudaEventDestroy simulator::succeed
