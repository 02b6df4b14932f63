// What a simulated kernel may ask of the runtime.
#pragma once
#include <stddef.h>

// The compiler puts no checks into such a function, so it can work on the simulator's own memory.
#define UNCHECKED __attribute__((no_sanitize("thread")))
#define __forceinline__ inline __attribute__((always_inline))

struct dim3 {
    unsigned x, y, z;
};

namespace simulator {

constexpr int WARP = 32;

// A line of the kernel's source. As a default argument, `Line::here()` is that of the call.
struct Line {
    const char* file;
    int number;

    static constexpr Line here(const char* file = __builtin_FILE(), int number = __builtin_LINE()) {
        return {file, number};
    }
};

// None of these changes while a thread runs, so the compiler may ask just once.
__attribute__((const)) dim3 thread_index(), block_index(), block_size(), grid_size();
__attribute__((const)) int lane();

// Wait for the whole block.
void barrier(Line line);

// Wait for the lanes in `mask`, and tell them something. It returns what each lane has told, which
// stays there until this thread's next exchange. Only __syncwarp `orders` memory.
struct Message {
    alignas(8) unsigned char bytes[48];
};
const Message* exchange(const char* instruction, unsigned mask, const void* mine, size_t size,
                        bool orders = false);

// The block's copy of the __shared__ variable that `key` stands for, and its extern array.
void* shared(const void* key, size_t size, size_t alignment, const char* name);
void* dynamic_shared();

// compiler.py rewrites __cluster_dims__ into a call of this, at the start of the kernel.
void cluster_dims(unsigned x = 1, unsigned y = 1, unsigned z = 1);

// Check and count one access, which must be aligned to its size. The kernel's plain loads and
// stores need no such call.
enum Kind { LOAD, STORE, ATOMIC };
void touch(const void* address, size_t size, Kind kind);

template <typename T>
UNCHECKED inline void copy(T* to, const void* from) {
    __builtin_memcpy(static_cast<void*>(to), from, sizeof(T));
}

template <typename To, typename From>
inline To bits_as(const From& from) {
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

}  // namespace simulator

#include "instructions.h"
