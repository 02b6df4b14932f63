// TMA, the copy engine: cp.async.bulk.tensor. We move the bytes at once, and claim the box's lines
// of shared memory until the kernel has waited for the copy, so that any earlier use is reported.
#pragma once

namespace simulator {

using ptx::Corner, ptx::TensorMap;

// Bits 7 to 9 of a byte's shared address flip bits 4 to 6. Where its box began plays no part.
static size_t swizzle(size_t address) { return address ^ (address >> 7 & 7) << 4; }

// Hardware that works for one warp in the background, and becomes an agent when first used.
static int engine_agents[MAX_THREADS / WARP][WGMMA + 1];

static int agent_of(Engine engine, int thread) {
    int& agent = engine_agents[thread / WARP][engine];
    return agent ? agent : agent = agent_count++;
}

// A thread's stores that it has not yet waited for.
static std::vector<Claim> bulk_stores[MAX_THREADS];

static void check_box(const TensorMap& map, const void* box, Corner at, const char* instruction) {
    if (memcmp(map.tag, "cudasim", 8))
        fail(text("gives %s a tensor map that is no cudasim.TensorMap.", instruction));
    if (shared_offset(box, instruction) % LINE)
        fail(text("gives %s a box at an address that is no multiple of 128.", instruction));
    if (at.x % 8)
        fail(text("gives %s a corner with x = %d, which is no multiple of 8.", instruction, at.x));
}

// Claim a box in block `rank`, and copy between it and the first `width` elements of each line.
static void move_box(const TensorMap& map, Corner at, int64_t width, int rank, size_t offset,
                     const Claim& claim, bool counted) {
    const bool store = claim.engine == BULK_STORE;
    const int64_t begin = std::max(at.x, 0), end = std::min(at.x + int64_t(LINE / 2), width);
    for (int64_t y = at.y; y < int64_t(at.y) + map.lines; ++y, offset += LINE) {
        claim_line(rank, offset / LINE, claim);
        if (!store) memset(windows[rank] + offset, 0, LINE);
        if (begin >= end || y < 0 || y >= map.sizes[1] || at.z < 0 || at.z >= map.sizes[2])
            continue;
        char* line = map.address + y * map.strides[0] + at.z * map.strides[1];
        const uintptr_t first = uintptr_t(line + 2 * begin), size = 2 * (end - begin);
        check_global(first, size, store ? STORE : LOAD);
        for (int64_t x = begin; x < end; x += 8) {
            const size_t place = offset + 2 * (x - at.x);
            char* shared = windows[rank] + (map.swizzled ? swizzle(place) : place);
            const size_t bytes = 2 * std::min<int64_t>(8, end - x);
            store ? memcpy(line + 2 * x, shared, bytes) : memcpy(shared, line + 2 * x, bytes);
        }
        if (!counted) continue;
        count(GLOBAL_BYTES + store, size);
        count(SECTORS + store, (first + size - 1) / 32 - first / 32 + 1);
    }
    count(BULK_COPIES, counted);
    fuel -= map.lines;
}

// A load is clipped exactly, but its barrier counts the whole box. It reads global memory once,
// however many blocks the mask has.
void ptx::multicast_box(void* to, const TensorMap& map, Corner at, Barrier& full,
                        unsigned short mask, Line line) {
    check_box(map, to, at, "load_box");
    for (unsigned left = mask; left; left &= left - 1) {
        const int rank = __builtin_ctz(left), index = find_barrier(&full, rank, "load_box");
        const Claim claim = {BULK_LOAD, mbarriers[index].agent, current, now, line};
        move_box(map, at, map.sizes[0], rank, static_cast<char*>(to) - window(), claim,
                 left == mask);
        deliveries.push_back({index, int(map.lines * LINE), current, line});
    }
}

void ptx::load_box(void* to, const TensorMap& map, Corner at, Barrier& full, Line line) {
    multicast_box(to, map, at, full, 1 << own_rank(), line);
}

// A store is clipped only at a multiple of 16 bytes, so it overruns a ragged row, as on a GPU.
void ptx::store_box(const TensorMap& map, Corner at, const void* from, Line line) {
    check_box(map, from, at, "store_box");
    if (at.x < 0 || at.y < 0 || at.z < 0) fail("gives store_box a negative corner.");
    const Claim claim = {BULK_STORE, agent_of(BULK_STORE, current), current, ++now, line};
    move_box(map, at, (map.sizes[0] + 7) / 8 * 8, own_rank(),
             static_cast<const char*>(from) - window(), claim, true);
    bulk_stores[current].push_back(claim);
}

void wait_for_stores(int pending) {
    std::vector<Claim>& stores = bulk_stores[current];
    for (; int(stores.size()) > pending; stores.erase(stores.begin()))
        clock_of(current).advance(stores[0].agent, stores[0].time + 1);
}

static void check_stores_are_over() {
    if (bulk_stores[current].empty()) return;
    fail(text("ends while its store_box at %s may still be reading shared memory. "
              "Is a wait_for_stores<0>() missing?",
              text(bulk_stores[current].back().line).c_str()));
}

}  // namespace simulator
