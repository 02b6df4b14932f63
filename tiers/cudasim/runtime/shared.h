// Where __shared__ variables lie. Each block of the cluster has a window of memory, and a variable
// has the same offset in every window. That offset is what a GPU calls its shared address.
#pragma once

namespace simulator {

constexpr size_t MAX_STATIC_SHARED = 48 << 10, MAX_SHARED = 227 << 10, WINDOW = 1 << 20;
// Variables lie this far apart, so that an index past the end of one hits no other.
constexpr size_t GAP = 8 << 10;
// The extern __shared__ array comes first. As on Hopper, the system keeps the kilobyte before it.
constexpr size_t DYNAMIC_OFFSET = 1024;

struct Variable {
    const void* key;
    const char* name;
    size_t offset, size;
};

alignas(1024) static char windows[MAX_BLOCKS][WINDOW];
static std::vector<Variable> variables;

static char* window() { return windows[own_rank()]; }

// A GPU leaves whatever was there. These bytes are NaN in every float type, so a use of them shows.
static void spoil(void* address, size_t size) { memset(address, 0xff, size); }

static void spoil(const Variable& x) {
    for (int rank = 0; rank < block_count; ++rank) spoil(windows[rank] + x.offset, x.size);
}

static void forget_shared_variables() {
    const char* name = "the extern __shared__ array";
    variables.assign(1, {nullptr, name, DYNAMIC_OFFSET, launch.dynamic_shared_bytes});
}

void* dynamic_shared() { return (in_thread() ? window() : windows[0]) + DYNAMIC_OFFSET; }

void* shared(const void* key, size_t size, size_t alignment, const char* name) {
    size_t total = size;
    for (const Variable& variable : variables) {
        if (variable.key == key) return window() + variable.offset;
        total += variable.key ? variable.size : 0;
    }
    // It begins in bank 0, but is aligned no further than it asks.
    const size_t end = variables.back().offset + variables.back().size;
    const size_t offset = end / 1024 * 1024 + GAP + std::max<size_t>(alignment, 128) % 1024;
    const size_t limit = std::min(MAX_STATIC_SHARED, MAX_SHARED - launch.dynamic_shared_bytes);
    if (total > limit || offset + size > WINDOW)
        fail(text("declares %s, which makes %zu bytes of __shared__ variables. The limit is %zu.",
                  name, total, limit));
    variables.push_back({key, name, offset, size});
    spoil(variables.back());
    return window() + offset;
}

static const Variable* variable_at(size_t offset, size_t size) {
    for (const Variable& x : variables)
        if (x.offset <= offset && offset + size <= x.offset + x.size) return &x;
    return nullptr;
}

static std::string shared_byte(size_t offset) {
    const Variable& variable = *variable_at(offset, 1);
    return text("byte %zu of %s", offset - variable.offset, variable.name);
}

// The offset of something that an instruction needs in its own block's shared memory.
static size_t shared_offset(const void* address, const char* instruction) {
    const size_t offset = uintptr_t(address) - uintptr_t(window());
    if (offset >= WINDOW)
        fail(text("gives %s an address that is not in shared memory.", instruction));
    return offset;
}

// A block's rank is in the high bits.
unsigned ptx::shared_address(const void* address) {
    return own_rank() << 24 | shared_offset(address, "shared_address");
}

}  // namespace simulator
