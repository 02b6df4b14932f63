// Counting. A GPU serves a warp at a time: the n-th time that its lanes execute one instruction is
// one request. Our lanes take turns, so their accesses are noted first and grouped later.
#pragma once

namespace simulator {

// In the order of the fields of Traffic, in traffic.py. Each pair is indexed by "is it a store?".
enum Counter {
    GLOBAL_ACCESSES = 0, GLOBAL_BYTES = 2, SECTORS = 4, SHARED_ACCESSES = 6,
    BANK_CONFLICTS = 8, BARRIERS, MMAS, BULK_COPIES,
};

// trace.py lays this out again.
struct Request {
    const char* array;  // The first lane's.
    uintptr_t array_begin;
    uintptr_t addresses[WARP];  // 0 for a lane that takes no part.
    uint64_t block;
    unsigned shared, store, size, warp, barriers;
    unsigned cost;  // Sectors, or bank conflicts.
};

// One instruction: how often each lane has executed it, and the requests that this made.
struct Site {
    unsigned executions[WARP];
    std::vector<size_t> requests;
};

// These two are the current warp's. `trace` keeps the complete requests, if Python wants them.
static std::unordered_map<uintptr_t, Site> sites;
static std::vector<Request> requests, trace;
static unsigned barriers_passed[MAX_BLOCKS];

static void count(int counter, uint64_t by = 1) {
    if (launch.counts) launch.counts[counter] += by;
}

static void note(const void* instruction, const Buffer& array, uintptr_t address, size_t size,
                 bool shared, bool store) {
    count((shared ? SHARED_ACCESSES : GLOBAL_ACCESSES) + store);
    if (!shared) count(GLOBAL_BYTES + store, size);
    Site& site = sites[uintptr_t(instruction) << 2 | shared << 1 | store];
    const unsigned nth = site.executions[lane()]++;
    if (nth == site.requests.size()) {
        const dim3 at = block_index(), grid = launch.grid;
        const uint64_t block = (uint64_t(at.z) * grid.y + at.y) * grid.x + at.x;
        site.requests.push_back(requests.size());
        requests.push_back({array.name, array.begin, {}, block, shared, store, unsigned(size),
                            unsigned(current % block_stride / WARP), barriers_passed[own_rank()]});
    }
    requests[site.requests[nth]].addresses[lane()] = address;
}

// The distinct aligned pieces of `bytes` that some lanes of a request touch.
static std::vector<uintptr_t> pieces(const Request& request, int first, int lanes, int bytes) {
    std::vector<uintptr_t> found;
    for (int lane = first; lane < first + lanes; ++lane)
        if (const uintptr_t address = request.addresses[lane])
            for (auto at = address / bytes; at <= (address + request.size - 1) / bytes; ++at)
                if (std::find(found.begin(), found.end(), at) == found.end()) found.push_back(at);
    return found;
}

// Shared memory has 32 banks, and each gives one 4-byte word a pass. Wider accesses are served half
// or a quarter of a warp at a time. Count the passes beyond the first.
static int bank_conflicts(const Request& request) {
    const int lanes = request.size <= 4 ? WARP : request.size <= 8 ? WARP / 2 : WARP / 4;
    int conflicts = 0;
    for (int first = 0; first < WARP; first += lanes) {
        int words[32] = {}, passes = 1;
        for (const uintptr_t word : pieces(request, first, lanes, 4))
            passes = std::max(passes, ++words[word % 32]);
        conflicts += passes - 1;
    }
    return conflicts;
}

// The warp waits for other warps or has ended, so its requests are complete.
static void count_requests() {
    if (requests.empty()) return;
    for (Request& x : requests) {
        x.cost = x.shared ? bank_conflicts(x) : pieces(x, 0, WARP, 32).size();
        count(x.shared ? BANK_CONFLICTS : SECTORS + x.store, x.cost);
        if (launch.tracing) trace.push_back(x);
    }
    sites.clear(), requests.clear();
}

}  // namespace simulator
