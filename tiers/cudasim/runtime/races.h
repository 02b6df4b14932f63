// Races in shared memory. Each byte remembers the threads that last used it. Each line of 128
// bytes remembers Hopper's engines, which use whole lines in the background: the copy engine (TMA)
// and wgmma. A new access must be certain that those accesses are over, unless both only read.
#pragma once

namespace simulator {

constexpr size_t LINE = 128;

struct ByteHistory {
    Stamp written, read;
};

// A thread's latest wait at an mbarrier, if `barrier` is not -1.
struct Wait {
    int barrier, agent, parity;  // The agent is that of the barrier's copies.
    Line line;
    int phase = -1;         // That which was under way when it returned.
    bool repeated = false;  // It was the same phase after the thread's wait before.

    // Did it return though no phase had ended? A first wait for an empty stage is meant to do so.
    bool was_idle(bool for_data) const {
        return barrier >= 0 && (repeated || (for_data && phase == 0));
    }
};

static Wait waits[MAX_THREADS];
static bool uses_mbarriers;

static std::string wrong_phase(const Wait& wait) {
    return text("The wait at %s returned at once: phase %d was under way, and parity %d does not "
                "wait for that. Is the parity wrong? It must flip with each phase.",
                text(wait.line).c_str(), wait.phase, wait.parity);
}

enum Engine { BULK_LOAD, BULK_STORE, WGMMA };

// An engine's use of a line, from the time when `thread` started it.
struct Claim {
    Engine engine;
    int agent, thread;
    uint64_t time;
    Line line;
    // For error messages: the wait that came before it, and whether the line was still unwritten.
    Wait wait = waits[thread];
    bool found_nothing = false;
};

struct LineHistory {
    Claim written;
    std::vector<Claim> read;  // The latest of each agent.
};

static ByteHistory byte_histories[MAX_BLOCKS][WINDOW];
static std::vector<LineHistory> line_histories[MAX_BLOCKS];  // Empty until an engine needs them.
static uint64_t used_by_threads[MAX_BLOCKS][WINDOW / LINE];  // When each line last was.
static uint64_t published[MAX_THREADS];                      // When each thread last did.

static const char* verb(Kind kind) { return kind == LOAD ? "reads" : "writes"; }

// ---- Reporting a race. Either side may be the one that came too early.

// `action` is what the thread does to a byte, such as "reads".
[[noreturn]] static void fail_race(int thread, const std::string& action, size_t offset,
                                   Stamp other, Kind theirs) {
    const int rival = other.thread();
    const bool near = threads[rival].rank == threads[thread].rank;
    const std::string name = near ? "thread " + text(threads[rival].index) : name_of(rival);
    const Wait &mine = waits[thread], &rivals = waits[rival];
    std::string advice = "Is a __syncthreads() missing?";
    if (mine.was_idle(theirs == STORE)) advice = wrong_phase(mine);
    else if (rivals.was_idle(theirs == LOAD)) advice = wrong_phase(rivals);
    else if (uses_mbarriers) advice = "Is a ptx::wait or a __syncthreads() missing?";
    fail(thread, text("%s %s, which %s %s with no barrier between: a race. %s", action.c_str(),
                      shared_byte(offset).c_str(), name.c_str(), verb(theirs), advice.c_str()));
}

[[noreturn]] static void fail_race(int thread, const std::string& action, size_t offset,
                                   const Claim& claim) {
    constexpr const char* DOING[] = {"load_box at %s may still be filling",
                                     "store_box at %s may still be reading",
                                     "wgmma at %s may still be reading"};
    constexpr const char* ADVICE[] = {
        "Is a ptx::wait for its barrier missing?",
        "Is a wait_for_stores missing, in the thread that started the store?",
        "Each warp must wait_for_products and then say so at a barrier, where this thread must "
        "wait. Is one of these missing?"};
    std::string advice = ADVICE[claim.engine];
    const Wait& mine = waits[thread];
    if (mine.was_idle(mine.agent == claim.agent)) advice = wrong_phase(mine);
    else if (claim.engine == WGMMA && claim.wait.was_idle(true)) advice = wrong_phase(claim.wait);
    else if (claim.engine == WGMMA && claim.found_nothing)
        advice = "It began before anything was there. Is a ptx::wait for the box missing?";
    fail(thread, text("%s %s, which the %s: a race. %s", action.c_str(),
                      shared_byte(offset).c_str(),
                      text(DOING[claim.engine], text(claim.line).c_str()).c_str(), advice.c_str()));
}

// ---- Finding one.

static const Claim* rival_claim(int thread, const LineHistory& history, Kind kind) {
    const Clock& clock = clock_of(thread);
    if (!clock.is_over(history.written.agent, history.written.time)) return &history.written;
    if (kind != LOAD)
        for (const Claim& claim : history.read)
            if (!clock.is_over(claim.agent, claim.time)) return &claim;
    return nullptr;
}

// The current thread uses some bytes of its own block.
static void check_races(size_t offset, size_t size, Kind kind) {
    const int rank = own_rank();
    for (size_t line = offset / LINE; line * LINE < offset + size; ++line) {
        used_by_threads[rank][line] = now;
        if (line_histories[rank].empty()) continue;
        if (const Claim* claim = rival_claim(current, line_histories[rank][line], kind))
            fail_race(current, verb(kind), std::max(offset, line * LINE), *claim);
    }
    if (kind == ATOMIC) return;

    ByteHistory* histories = byte_histories[rank];
    for (size_t at = offset; at < offset + size;) {
        const ByteHistory before = histories[at];
        ByteHistory after = before;
        if (before.written.races_with(current))
            fail_race(current, verb(kind), at, before.written, STORE);
        const bool being_read = before.read.races_with(current);
        if (kind == STORE && being_read) fail_race(current, verb(kind), at, before.read, LOAD);
        if (kind == STORE) after.written = Stamp::of(current);
        // One reader is remembered. We cannot race with ourselves, so another one is worth more.
        else if (!being_read) after.read = Stamp::of(current);
        // Neighbouring bytes mostly have one history.
        do histories[at++] = after;
        while (at < offset + size && !memcmp(&histories[at], &before, sizeof before));
    }
}

// fence.proxy.async. Engines do not see what threads have written until after one.
void ptx::publish_shared() { published[current] = ++now; }

static std::string action_of(const Claim& claim) {
    constexpr const char* ACTIONS[] = {"starts a load_box at %s into",
                                       "starts a store_box at %s from",
                                       "starts a wgmma at %s that reads"};
    return text(ACTIONS[claim.engine], text(claim.line).c_str());
}

static void check_against_threads(int rank, size_t line, const Claim& claim) {
    const int thread = claim.thread;
    for (size_t at = line * LINE; at < (line + 1) * LINE; ++at) {
        const auto [written, read] = byte_histories[rank][at];
        if (written.races_with(thread)) fail_race(thread, action_of(claim), at, written, STORE);
        if (claim.engine == BULK_LOAD) {
            if (read.races_with(thread)) fail_race(thread, action_of(claim), at, read, LOAD);
            byte_histories[rank][at] = {};
        } else if (written.time() >= std::max({cluster_began, published[written.thread()],
                                               published[thread]})) {
            fail(thread, text("%s %s, and may not see what thread %s wrote there. "
                              "Is a publish_shared() missing after that write?",
                              action_of(claim).c_str(), shared_byte(at).c_str(),
                              text(threads[written.thread()].index).c_str()));
        }
    }
}

// An engine begins to use a line of block `rank`.
static void claim_line(int rank, size_t line, Claim claim) {
    if (!variable_at(line * LINE, LINE))
        fail(claim.thread, text("%s shared address %zu, which is outside its arrays.",
                                action_of(claim).c_str(), line * LINE));
    line_histories[rank].resize(WINDOW / LINE);
    LineHistory& history = line_histories[rank][line];
    const Kind kind = claim.engine == BULK_LOAD ? STORE : LOAD;
    if (const Claim* rival = rival_claim(claim.thread, history, kind))
        fail_race(claim.thread, action_of(claim), line * LINE, *rival);
    const bool used = used_by_threads[rank][line] >= cluster_began;
    if (used) check_against_threads(rank, line, claim);

    if (kind == STORE) {
        history.written = claim, history.read.clear(), used_by_threads[rank][line] = 0;
        return;
    }
    claim.found_nothing = !used && history.written.time < cluster_began;
    for (Claim& old : history.read)
        if (old.agent == claim.agent) return void(old = claim);
    history.read.push_back(claim);
}

}  // namespace simulator
