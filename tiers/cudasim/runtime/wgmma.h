// wgmma.mma_async.m64nNk16, which a warpgroup of four warps starts together. We multiply at once,
// but keep the sums back until the kernel has waited. An earlier use of them is reported, and so is
// a change to the operands.
#pragma once

namespace simulator {

constexpr int WARPGROUP = 4 * WARP, MAX_N = 256;

// One thread's part in its warpgroup's products.
struct Products {
    struct Started {
        uint64_t time;
        int group;
    };
    // Sums that are kept back, and the latest wgmma into them. Their registers hold NaN meanwhile,
    // since clang does not show us every access to a thread's own stack.
    struct Sums {
        float* registers;
        int count, group;
        Line line;
        float values[MAX_N / 2];
    };
    std::vector<Started> started;  // And not yet waited for.
    std::vector<Sums> kept;
    int groups;  // That it has closed.
    bool begun;
    Multiply next;
};

static Products products[MAX_THREADS];

static void check_sums(const void* address, size_t size) {
    const Products& mine = products[current];
    const char* first = static_cast<const char*>(address);
    for (const Products::Sums& x : mine.kept)
        if (first < reinterpret_cast<const char*>(x.registers + x.count) &&
            first + size > reinterpret_cast<const char*>(x.registers))
            fail(text("uses a sum that the wgmma at %s may still be computing. Is a %s missing?",
                      text(x.line).c_str(),
                      x.group < mine.groups ? "wait_for_products<0>"
                                            : "commit_products(), and then a wait_for_products,"));
}

static void check_products_are_over() {
    if (products[current].kept.empty()) return;
    fail(text("ends while the wgmma at %s may still be computing. "
              "Is a wait_for_products<0> missing?",
              text(products[current].kept[0].line).c_str()));
}

// Return where the sums of the thread's next wgmma are kept.
static float* keep_sums(int thread) {
    Products& x = products[thread];
    auto sums = std::find_if(x.kept.begin(), x.kept.end(),
                             [&](const Products::Sums& y) { return y.registers == x.next.sums; });
    if (sums == x.kept.end()) {
        sums = x.kept.insert(sums, {x.next.sums, x.next.n / 2});
        std::copy_n(sums->registers, sums->count, sums->values);
        spoil(sums->registers, sums->count * sizeof(float));
    }
    sums->group = x.groups, sums->line = threads[thread].line;
    return sums->values;
}

unsigned long long ptx::describe(const void* start, unsigned next_box, unsigned eight_lines) {
    const unsigned low = (shared_address(start) & 0x3ffff) / 16 | next_box / 16 << 16;
    return uint64_t(eight_lines / 16 | 1u << 30) << 32 | low;
}

// From "Shared Memory Matrix Layout" and "Matrix Descriptor Format". A row is one of A's 64 rows,
// or of B's n columns. Only the 128-byte swizzle is simulated.
struct Operand {
    size_t start, next_box, eight_lines;
    bool along_k;

    Operand(uint64_t descriptor, bool along_k)
        : start(16 * (descriptor & 0x3fff)), next_box(16 * (descriptor >> 16 & 0x3fff)),
          eight_lines(16 * (descriptor >> 32 & 0x3fff)), along_k(along_k) {
        if (descriptor >> 46 != 1 << 16)
            fail("gives wgmma a descriptor that ptx::describe did not make.");
    }

    // Before the swizzle.
    size_t offset(int row, int k) const {
        if (along_k) return start + row / 8 * eight_lines + row % 8 * LINE + 2 * k;
        return start + k / 8 * eight_lines + k % 8 * LINE + row / 64 * next_box + row % 64 * 2;
    }

    void claim(int first_row, int rows, const Claim& claim) const {
        const int rank = threads[claim.thread].rank;
        for (int row = first_row; row < first_row + rows; row += along_k ? 1 : 64)
            for (int k = 0; k < 16; k += along_k ? 16 : 1)
                claim_line(rank, offset(row, k) / LINE, claim);
    }

    void read(float (*to)[MAX_N], int rows, bool bfloat16) const {
        const char* memory = window();
        for (int k = 0; k < 16; ++k)
            for (int row = 0; row < rows; ++row) {
                unsigned short bits;
                memcpy(&bits, memory + swizzle(offset(row, k)) % WINDOW, 2);
                to[k][row] = widen(bits, bfloat16);
            }
    }
};

static bool agree(const Multiply& x, const Multiply& y) {
    return x.n == y.n && x.b == y.b && x.a == y.a && x.add == y.add;
}

// The threads from `first` on have all come to their wgmma.
static void multiply_for_warpgroup(int first) {
    const Multiply& call = products[first].next;
    for (int t = first; t < first + WARPGROUP; ++t)
        if (!agree(products[t].next, call))
            fail(t, text("gives the wgmma at %s other operands than %s does. All 128 threads of a "
                         "warpgroup must give the same.",
                         text(threads[t].line).c_str(), name_of(first).c_str()));

    // Each warp reads its own 16 rows of A, and all of B.
    const Operand a(call.a, call.a_along_k), b(call.b, call.b_along_k);
    ++now;
    for (int t = first; t < first + WARPGROUP; t += WARP) {
        const Claim claim = {WGMMA, agent_of(WGMMA, t), t, now, threads[t].line};
        a.claim((t - first) / WARP * 16, 16, claim), b.claim(0, call.n, claim);
    }

    float* kept[WARPGROUP];
    for (int t = first; t < first + WARPGROUP; ++t) {
        kept[t - first] = keep_sums(t);
        products[t].started.push_back({now, products[t].groups});
        threads[t].state = READY;
    }

    static float A[16][MAX_N], B[16][MAX_N];
    a.read(A, 64, call.bfloat16), b.read(B, call.n, call.bfloat16);
    for (int row = 0; row < 64; ++row)
        for (int col = 0; col < call.n; col += 8) {
            float sums[8] = {};
            for (int k = 0; k < 16; ++k)
                for (int e = 0; e < 8; ++e) sums[e] += A[k][row] * B[k][col + e];
            // From "Register Fragments": lane 4g + t of warp w has rows 16w + g and 16w + g + 8.
            for (int t = 0; t < 4; ++t) {
                float* c = kept[row / 16 * WARP + row % 8 * 4 + t] + col / 2 + row / 8 % 2 * 2;
                for (int e = 0; e < 2; ++e) c[e] = (call.add ? c[e] : 0) + sums[2 * t + e];
            }
        }
    count(MMAS, 4);
    fuel -= 16 * call.n;
}

static int warpgroup_of(int thread) { return thread - thread % block_stride % WARPGROUP; }

void wgmma(const Multiply& call, Line line) {
    const int first = warpgroup_of(current);
    if (first % block_stride + WARPGROUP > block_threads)
        fail(text("calls wgmma at %s, which takes a whole warpgroup of 128 threads.",
                  text(line).c_str()));
    if (!products[current].begun)
        fail(text("calls wgmma at %s with no begin_products() before it.", text(line).c_str()));
    products[current].next = call, threads[current].line = line, uses_wgmma = true;
    // The others are searched from the end, because threads mostly come in order.
    for (int t = first + WARPGROUP - 1; t >= first; --t)
        if (t != current && threads[t].state != AT_WGMMA) return suspend(AT_WGMMA);
    multiply_for_warpgroup(first);
}

void ptx::begin_products() { products[current].begun = true; }
void ptx::commit_products() { ++products[current].groups; }

void wait_for_products(int pending) {
    exchange("wait_for_products", 0, nullptr, 0);
    Products& mine = products[current];
    auto x = mine.started.begin();
    for (; x != mine.started.end() && x->group < mine.groups - pending; ++x)
        clock_of(current).advance(agent_of(WGMMA, current), x->time + 1);
    mine.started.erase(mine.started.begin(), x);
    for (auto sums = mine.kept.begin(); sums != mine.kept.end();) {
        const bool ready = sums->group < mine.groups - pending;
        if (ready) std::copy_n(sums->values, sums->count, sums->registers);
        sums = ready ? mine.kept.erase(sums) : sums + 1;
    }
}

}  // namespace simulator
