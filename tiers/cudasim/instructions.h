// The functions of tiers/gpu/instructions.cuh and hopper.cuh, which say what each does. The runtime
// defines those that have no body here. Some take their caller's line too, for error messages.
#pragma once

namespace simulator {

// The runtime's halves of the templates below.
struct Multiply {
    float* sums;
    unsigned long long a, b;
    int n;
    bool bfloat16, a_along_k, b_along_k, add;
};
void wgmma(const Multiply& call, Line line);
void mma(float* c, const unsigned* a, const unsigned* b, bool bfloat16);
void load_matrices(unsigned* out, const void* row, bool transpose);
void wait_for_copies(int pending), wait_for_stores(int pending), wait_for_products(int pending);
unsigned pack(float first, float second, bool bfloat16);

namespace ptx {

template <typename T, int N>
struct alignas(N * sizeof(T)) Vector {
    T at[N];
};

template <int N, typename T>
__forceinline__ Vector<T, N> load(const T* from) {
    Vector<T, N> vector;
    touch(from, sizeof vector, LOAD);
    simulator::copy(&vector, from);
    const Vector<T, N> unshared = vector;  // Nothing points at this one, so it needs no checks.
    return unshared;
}

template <int N, typename T>
__forceinline__ void store(T* to, Vector<T, N> vector) {
    touch(to, sizeof vector, STORE);
    simulator::copy(reinterpret_cast<Vector<T, N>*>(to), &vector);
}

float half_to_float(unsigned short bits);
unsigned short float_to_half(float x);
float power_of_two(float x), reciprocal(float x), at_least(float x, float floor);
template <bool BFLOAT16>
unsigned pack(float first, float second) { return simulator::pack(first, second, BFLOAT16); }

unsigned shared_address(const void* address);
void copy_async(void* to, const void* from, int bytes = 16);
void copy_word_async(void* to, const void* from, int bytes);
void commit_copies();
template <int PENDING>
void wait_for_copies() { simulator::wait_for_copies(PENDING); }

template <bool TRANSPOSE>
__forceinline__ void load_matrices(unsigned (&out)[4], const void* row) {
    simulator::load_matrices(out, row, TRANSPOSE);
}

template <bool BFLOAT16>
void mma(float (&c)[4], const unsigned (&a)[4], const unsigned* b) {
    simulator::mma(c, a, b, BFLOAT16);
}
void mma(unsigned (&c)[4], const unsigned (&a)[4], const unsigned* b);
void mma(double (&c)[4], const double (&a)[2], const double* b);

// ---- Hopper's.

struct Barrier {
    unsigned long long index;  // In the runtime's list.
};

// What stands here for the driver's opaque map. gpu/tensor_map.py lays this out again.
struct alignas(64) TensorMap {
    char tag[8];
    char* address;
    long long sizes[3], strides[2];  // Of x, y and z in 16-bit elements, and of y and z in bytes.
    int lines, swizzled;             // A box has so many lines of 128 bytes.
    char unused[64];
};

struct Corner {
    int x, y, z;
};

bool elected();
void sync_cluster(Line = Line::here());
void init(Barrier& barrier, unsigned arrivals);
void arrive(Barrier& barrier, Line = Line::here());
void arrive_in_block(Barrier& barrier, unsigned rank, Line = Line::here());
void arrive_expecting(Barrier& barrier, unsigned bytes, Line = Line::here());
void wait(Barrier& barrier, unsigned parity, Line = Line::here());

void publish_shared();
void load_box(void* to, const TensorMap& map, Corner at, Barrier& full, Line = Line::here());
void multicast_box(void* to, const TensorMap& map, Corner at, Barrier& full, unsigned short blocks,
                   Line = Line::here());
void store_box(const TensorMap& map, Corner at, const void* from, Line = Line::here());
template <int PENDING>
void wait_for_stores() { simulator::wait_for_stores(PENDING); }

unsigned long long describe(const void* start, unsigned next_box, unsigned eight_lines);
void begin_products(), commit_products();
template <int PENDING, int COUNT>
void wait_for_products(float (&)[COUNT]) { simulator::wait_for_products(PENDING); }

template <bool BFLOAT16, bool A_MAJOR_K, bool B_MAJOR_K, int COUNT>
UNCHECKED void wgmma(float (&c)[COUNT], unsigned long long a, unsigned long long b, bool add,
                     Line line = Line::here()) {
    static_assert(COUNT == 32 || COUNT == 64 || COUNT == 128);
    simulator::wgmma({c, a, b, 2 * COUNT, BFLOAT16, A_MAJOR_K, B_MAJOR_K, add}, line);
}

void store_matrices(void* row, const unsigned* pairs);

}  // namespace ptx
}  // namespace simulator
