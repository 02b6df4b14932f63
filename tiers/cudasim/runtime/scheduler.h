// A grid on one CPU thread. Clusters run one after another. Within one, each warp runs as far as it
// can, and then the next. When none can go on, a barrier opens, or a copy lands, or it is an error.
#pragma once

namespace simulator {

enum Status { PAUSED, FINISHED, FAILED };

static uint64_t cluster_number;
static int next_warp;
static bool progressed;  // In this round through the warps.
static bool must_restart;

static dim3 unravel(uint64_t number, dim3 size) {
    return {unsigned(number % size.x), unsigned(number / size.x % size.y),
            unsigned(number / size.x / size.y)};
}

static uint64_t volume(dim3 size) { return uint64_t(size.x) * size.y * size.z; }

// The bottom of every thread's stack.
static void run_thread() {
    launch.entry(launch.arguments);
    check_stores_are_over(), check_products_are_over();
    suspend(EXITED);
}

static void start_cluster() {
    const dim3 grid = launch.grid;
    const dim3 clusters = {grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z};
    const dim3 at = unravel(cluster_number, clusters);
    for (int rank = 0; rank < block_count; ++rank) {
        const dim3 in = unravel(rank, cluster);
        blocks[rank] = {at.x * cluster.x + in.x, at.y * cluster.y + in.y, at.z * cluster.z + in.z};
        barriers_passed[rank] = 0;
    }
    for (int t = 0; t < thread_count(); ++t) {
        Thread& thread = threads[t];
        // Stacks of one length would all begin in the same set of the CPU's cache.
        char* top = thread.stack + STACK_BYTES - t % 128 * 576;
        thread.stack_pointer = new_fiber(thread.stack, top, run_thread);
        thread.state = is_spare(t) ? EXITED : READY;
        copies[t].list.clear(), bulk_stores[t].clear(), waits[t].barrier = -1;
        products[t].started.clear(), products[t].kept.clear(), products[t].begun = false;
    }
    memset(engine_agents, 0, thread_count() / WARP * sizeof engine_agents[0]);
    mbarriers.clear(), deliveries.clear();
    reset_clocks();
    for (const Variable& x : variables) spoil(x);
    next_warp = 0, progressed = false;
}

static void start_grid() {
    block_count = volume(cluster), block_threads = volume(launch.block);
    block_stride = (block_threads + WARP - 1) / WARP * WARP;
    for (int t = 0; t < thread_count(); ++t) {
        Thread& thread = threads[t];
        if (!thread.stack) thread.stack = new char[STACK_BYTES];
        thread.index = unravel(t % block_stride, launch.block), thread.rank = t / block_stride;
    }
    cluster_number = 0, last_own_variable = -1;
    must_restart = uses_mbarriers = uses_wgmma = false;
    failure.clear(), sites.clear(), requests.clear(), trace.clear();
    forget_shared_variables();
    start_cluster();
}

// The first statement of a kernel with __cluster_dims__. Its first thread has the grid start anew.
void cluster_dims(unsigned x, unsigned y, unsigned z) {
    const dim3 size = {x, y, z}, grid = launch.grid;
    if (!memcmp(&size, &cluster, sizeof size)) return;
    if (volume(size) < 1 || volume(size) > MAX_BLOCKS)
        fail(text("is in a cluster of %s blocks. The limit is 8.", text(size).c_str()));
    if (grid.x % x || grid.y % y || grid.z % z)
        fail(text("is in a grid of %s blocks, which is no whole number of clusters of %s.",
                  text(grid).c_str(), text(size).c_str()));
    cluster = size, must_restart = true;
    suspend(EXITED);
}

// The lanes that an exchange still needs. Only the matrix instructions, which pass no mask, need
// those that have exited too.
static unsigned missing_lanes(int thread) {
    const int first = thread - thread % WARP;
    const unsigned mask = threads[thread].mask;
    unsigned present = 0;
    for (int lane = 0; lane < WARP; ++lane) {
        const Thread& x = threads[first + lane];
        const bool here = x.state == AT_EXCHANGE ? x.mask == mask : x.state == EXITED && mask;
        present |= unsigned(here) << lane;
    }
    return (mask ? mask : ~0u) & ~present;
}

// Let go the lanes of each exchange that is complete.
static void open_exchanges(int first) {
    for (int t = first; t < first + WARP; ++t) {
        if (threads[t].state != AT_EXCHANGE || missing_lanes(t)) continue;
        if (threads[t].orders) synchronise(first / WARP, 1);
        memcpy(&received[first], &sent[first], WARP * sizeof(Message));
        for (int u = t; u < first + WARP; ++u)
            if (threads[u].state == AT_EXCHANGE && threads[u].mask == threads[t].mask)
                threads[u].state = READY;
    }
}

// Run a warp until all its lanes wait for others. Tell whether it got so far.
static bool run_warp(int first) {
    for (bool any = true; any; open_exchanges(first)) {
        any = false;
        for (int t = first; t < first + WARP; ++t) {
            if (threads[t].state != READY) continue;
            current = t, current_stack = threads[t].stack;
            fuel -= 8, any = progressed = true;
            switch_stacks(&scheduler, threads[t].stack_pointer);
            if (!failure.empty() || must_restart || fuel < 0) return false;
        }
    }
    count_requests();
    return true;
}

static bool same(Line x, Line y) {
    return x.number == y.number && (x.file == y.file || !strcmp(x.file, y.file));
}

// If all the threads of a block wait at __syncthreads() or have exited, open it or report them.
static bool open_barrier(int rank) {
    const int first = rank * block_stride, end = first + block_threads;
    const Thread* waiter = nullptr;
    for (int t = end - 1; t >= first; --t) {
        if (threads[t].state == AT_BARRIER) waiter = &threads[t];
        else if (threads[t].state != EXITED) return false;
    }
    if (!waiter) return false;
    for (int t = first; t < end; ++t) {
        Thread& thread = threads[t];
        if (thread.state == AT_BARRIER && same(thread.line, waiter->line)) {
            thread.state = READY;
            continue;
        }
        const bool exited = thread.state == EXITED;
        report(t, text("never reaches the barrier at %s, where others wait: it %s%s. "
                       "Every thread of a block must reach %s __syncthreads().",
                       text(waiter->line).c_str(), exited ? "has returned" : "waits at ",
                       exited ? "" : text(thread.line).c_str(), exited ? "every" : "the same"));
        return true;
    }
    synchronise(first / WARP, block_stride / WARP);
    count(BARRIERS), ++barriers_passed[rank];
    return true;
}

static bool all_exited_or(State state) {
    return std::all_of(threads, threads + thread_count(),
                       [&](const Thread& x) { return x.state == EXITED || x.state == state; });
}

// What a thread waits for, in words that follow its name.
static std::string plight_of(int t) {
    const std::string line = threads[t].state == AT_EXCHANGE ? "" : text(threads[t].line);
    switch (threads[t].state) {
        case AT_MBARRIER: return text("waits at %s %s", line.c_str(), what_it_lacks(t).c_str());
        case AT_WGMMA:
            return text("waits at the wgmma at %s for the rest of its warpgroup.", line.c_str());
        case AT_BARRIER: return text("waits at the __syncthreads() at %s.", line.c_str());
        case AT_CLUSTER: return text("waits at the sync_cluster() at %s.", line.c_str());
        default:
            return text("waits at %s, which lane %d of its warp never reaches.",
                        threads[t].instruction, __builtin_ctz(missing_lanes(t)));
    }
}

// Name a thread for each place where some wait, and first those that most likely show the cause.
static void report_deadlock() {
    for (const State state : {AT_MBARRIER, AT_EXCHANGE, AT_WGMMA, AT_BARRIER, AT_CLUSTER}) {
        const Thread* named[4];
        int count = 0;
        for (int t = 0; t < thread_count() && count < 4; ++t) {
            const Thread& thread = threads[t];
            const auto repeats = [&](const Thread* x) {
                return state == AT_EXCHANGE || same(x->line, thread.line);
            };
            if (thread.state != state || std::any_of(named, named + count, repeats)) continue;
            named[count++] = &thread;
            failure += text("%s %s\n", name_of(t).c_str(), plight_of(t).c_str());
        }
    }
    failure += "No thread can go on: a deadlock.";
}

// No thread can run. Change that if possible, and tell whether the grid is finished.
static bool unblock() {
    if (all_exited_or(EXITED)) {
        check_nothing_outlives_its_block();
        if (!failure.empty()) return false;
        if (++cluster_number == volume(launch.grid) / block_count) return true;
        start_cluster();
    } else if (all_exited_or(AT_CLUSTER)) {
        for (int t = 0; t < thread_count(); ++t)
            if (threads[t].state == AT_CLUSTER) threads[t].state = READY;
        cluster_synced = ++now;
    } else {
        for (int rank = 0; rank < block_count; ++rank)
            if (open_barrier(rank)) return false;
        if (!land_copies()) report_deadlock();
    }
    return false;
}

// After a pause this goes on with the warp that it left.
static Status run_grid() {
    fuel = 1 << 21;
    while (failure.empty() && fuel >= 0) {
        if (must_restart) start_grid();
        if (next_warp * WARP < thread_count()) next_warp += run_warp(next_warp * WARP);
        else if (progressed) next_warp = 0, progressed = false;
        else if (next_warp = 0; unblock()) return FINISHED;
    }
    if (failure.empty()) return PAUSED;
    count_requests();
    return FAILED;
}

}  // namespace simulator
