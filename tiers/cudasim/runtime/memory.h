// Every load and store of a kernel comes here before it happens, to be checked and counted.
#pragma once
#ifdef _WIN32  // windows.h would define hundreds of macros, with names that we use.
extern "C" void* RtlPcToFileHeader(const void* address, void** base);
#else
#include <dlfcn.h>
#endif

namespace simulator {

// From wgmma.h: fail if these registers hold sums that are not ready.
__attribute__((noinline)) static void check_sums(const void* address, size_t size);
static bool uses_wgmma;

static Buffer as_buffer(const Variable& x) {
    const uintptr_t begin = uintptr_t(window()) + x.offset;
    return {x.name, begin, begin + x.size, 1};
}

// Name the array that the access was most likely meant for: the nearest.
[[noreturn]] static void fail_outside(uintptr_t address, size_t size, Kind kind) {
    if (own_rank() && address - uintptr_t(windows[0]) < WINDOW)
        fail("uses another block's shared memory. In a cluster, cudasim needs the "
             "extern __shared__ array to be declared inside a function.");
    Buffer nearest = {"any array", 0, 0, 0};
    const auto distance = [&](const Buffer& x) {
        return address < x.begin ? x.begin - address : address - std::min(address, x.end);
    };
    const auto consider = [&](const Buffer& x) {
        if (distance(x) <= distance(nearest)) nearest = x;
    };
    for (size_t i = 0; i < launch.buffer_count; ++i) consider(launch.buffers[i]);
    for (const Variable& x : variables) consider(as_buffer(x));
    fail(text("%s %zu bytes outside its arrays, at byte %td of %s, which has %zu. "
              "Is a bounds check missing?",
              verb(kind), size, ptrdiff_t(address - nearest.begin), nearest.name,
              size_t(nearest.end - nearest.begin)));
}

// Return where the library whose code or variables hold `address` begins, or null.
static void* library_of(uintptr_t address) {
#ifdef _WIN32
    void* base;
    return RtlPcToFileHeader(reinterpret_cast<void*>(address), &base);
#else
    Dl_info found;
    return dladdr(reinterpret_cast<void*>(address), &found) ? found.dli_fbase : nullptr;
#endif
}

static uintptr_t last_own_variable;  // To ask the loader each time would be slow.

// Return the array of the launch that it is in, or null for one of the kernel's own variables.
static const Buffer* check_global(uintptr_t address, size_t size, Kind kind) {
    const Buffer* read_only = nullptr;
    for (const Buffer* x = launch.buffers; x < launch.buffers + launch.buffer_count; ++x) {
        if (address < x->begin || address >= x->end || size > x->end - address) continue;
        if (kind == LOAD || x->writable) return x;
        read_only = x;
    }
    if (read_only) fail(text("writes to %s, which is read-only.", read_only->name));
    if (address == last_own_variable) return nullptr;
    if (library_of(address) != library_of(uintptr_t(launch.entry)))
        fail_outside(address, size, kind);
    last_own_variable = address;
    return nullptr;
}

// It is kept out of `access`, which mostly returns at once and then need save no registers.
__attribute__((noinline)) static void check_and_count(const void* instruction, uintptr_t address,
                                                      size_t size, size_t alignment, Kind kind) {
    if (!in_thread()) return;
    if (--fuel < 0) suspend(READY);
    const size_t offset = address - uintptr_t(window());
    const Variable* variable = offset < WINDOW ? variable_at(offset, size) : nullptr;
    const Buffer* buffer = nullptr;
    if (variable) check_races(offset, size, kind);
    else if (!(buffer = check_global(address, size, kind))) return;
    if (address & (alignment - 1))
        fail(text("%s %zu bytes at an address that is no multiple of %zu.", verb(kind), size,
                  alignment));
    if (!launch.counts) return;
    const Buffer array = variable ? as_buffer(*variable) : *buffer;
    note(instruction, array, address, size, variable != nullptr, kind != LOAD);
}

static inline void access(const void* instruction, const void* pointer, size_t size,
                          size_t alignment, Kind kind) {
    // A thread's own stack stands for its registers.
    if (!on_stack(pointer)) check_and_count(instruction, uintptr_t(pointer), size, alignment, kind);
    else if (uses_wgmma) check_sums(pointer, size);
}

#define CALLER __builtin_return_address(0)

void touch(const void* at, size_t size, Kind kind) { access(CALLER, at, size, size, kind); }

// With -fsanitize=thread a compiler calls these before each access to memory. We supply them in
// place of ThreadSanitizer's library, and so can watch a kernel that uses plain pointers.
#define HOOKS(SIZE, ALIGNMENT)                                                          \
    void __tsan_read##SIZE(void* x) { access(CALLER, x, SIZE, ALIGNMENT, LOAD); }       \
    void __tsan_write##SIZE(void* x) { access(CALLER, x, SIZE, ALIGNMENT, STORE); }     \
    void __tsan_unaligned_read##SIZE(void* x) { access(CALLER, x, SIZE, 1, LOAD); }     \
    void __tsan_unaligned_write##SIZE(void* x) { access(CALLER, x, SIZE, 1, STORE); }
#define COPY_HOOK(NAME)                                                                 \
    void* NAME(void* to, const void* from, size_t size) {                               \
        access(CALLER, from, size, 1, LOAD), access(CALLER, to, size, 1, STORE);        \
        return memmove(to, from, size);                                                 \
    }

extern "C" {
HOOKS(1, 1) HOOKS(2, 2) HOOKS(4, 4) HOOKS(8, 8) HOOKS(16, 8)
COPY_HOOK(__tsan_memmove) COPY_HOOK(__tsan_memcpy)
void __tsan_read_range(void* x, size_t size) { access(CALLER, x, size, 1, LOAD); }
void __tsan_write_range(void* x, size_t size) { access(CALLER, x, size, 1, STORE); }
void* __tsan_memset(void* to, int byte, size_t size) {
    access(CALLER, to, size, 1, STORE);
    return memset(to, byte, size);
}
void __tsan_init() {}
void __tsan_vptr_read(void*) {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
}

}  // namespace simulator
