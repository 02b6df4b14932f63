// The functions of tiers/gpu/hopper.cuh. Each takes its caller's line too, for error messages.
#pragma once
#define CALLED_AT simulator::Line line = simulator::Line::here()

namespace ptx {

using simulator::Corner, simulator::publish_shared;
using simulator::begin_products, simulator::commit_products;

inline bool elected() {
    simulator::exchange("elected()", ~0u, nullptr, 0);
    return simulator::lane() == 0;
}

inline void sync_cluster(CALLED_AT) { simulator::sync_cluster(line); }

struct Barrier {
    unsigned long long opaque;
};

inline void init(Barrier& barrier, unsigned arrivals) {
    simulator::init_barrier(&barrier, arrivals);
}

inline void arrive(Barrier& barrier, CALLED_AT) {
    simulator::arrive(&barrier, simulator::OWN_BLOCK, 0, line);
}

inline void arrive_in_block(Barrier& barrier, unsigned rank, CALLED_AT) {
    simulator::arrive(&barrier, rank & 0x7fffffff, 0, line);
}

inline void arrive_expecting(Barrier& barrier, unsigned bytes, CALLED_AT) {
    simulator::arrive(&barrier, simulator::OWN_BLOCK, bytes, line);
}

inline void wait(Barrier& barrier, unsigned parity, CALLED_AT) {
    simulator::wait_for_phase(&barrier, parity, line);
}

struct alignas(64) TensorMap {
    unsigned long long opaque[16];
};

inline void load_box(void* to, const TensorMap& map, Corner at, Barrier& full, CALLED_AT) {
    simulator::load_box(to, &map, at, &full, simulator::OWN_BLOCK, line);
}

inline void multicast_box(void* to, const TensorMap& map, Corner at, Barrier& full,
                          unsigned short blocks, CALLED_AT) {
    simulator::load_box(to, &map, at, &full, blocks, line);
}

inline void store_box(const TensorMap& map, Corner at, const void* from, CALLED_AT) {
    simulator::store_box(&map, at, from, line);
}

template <int PENDING>
void wait_for_stores() {
    simulator::wait_for_stores(PENDING);
}

inline unsigned long long describe(const void* start, unsigned next_box, unsigned eight_lines) {
    const unsigned low = (shared_address(start) & 0x3ffff) / 16 | next_box / 16 << 16;
    const unsigned high = eight_lines / 16 | 1u << 30;
    return static_cast<unsigned long long>(high) << 32 | low;
}

template <int PENDING, int COUNT>
void wait_for_products(float (&)[COUNT]) {
    simulator::wait_for_products(PENDING);
}

template <bool BFLOAT16, bool A_MAJOR_K, bool B_MAJOR_K, int COUNT>
UNCHECKED void wgmma(float (&c)[COUNT], unsigned long long a, unsigned long long b, bool add,
                     CALLED_AT) {
    static_assert(COUNT == 32 || COUNT == 64 || COUNT == 128);
    simulator::wgmma({c, a, b, 2 * COUNT, BFLOAT16, A_MAJOR_K, B_MAJOR_K, add}, line);
}

__forceinline__ void store_matrices(void* row, const unsigned* pairs) {
    simulator::store_matrices(row, pairs);
}

}  // namespace ptx
#undef CALLED_AT
