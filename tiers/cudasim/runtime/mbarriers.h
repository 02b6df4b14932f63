// Barriers in shared memory, which PTX calls mbarriers. A phase of one ends when it has had all
// its arrivals, and all the bytes that they announced. The next phase begins at once.
#pragma once

namespace simulator {

struct MBarrier {
    int rank;
    size_t offset;
    Stamp made;
    int agent;  // That of the bulk loads that it counts.
    int arrivals_needed;
    // The phase under way.
    int phase, arrivals, announced_bytes, landed_bytes;
    // What its arrivals knew to be over: so far, and when the last phase ended.
    Clock gathered, released;
    // The phase that was under way when each thread last came out of a wait, or -1.
    std::vector<int> seen;
};

// The bytes of a bulk load, which its barrier has not yet counted.
struct Delivery {
    int barrier, bytes, thread;
    Line line;
};

static std::vector<MBarrier> mbarriers;
static std::vector<Delivery> deliveries;
// When the cluster last passed sync_cluster, and the last arrival in each block from another.
static uint64_t cluster_synced;
static Stamp visits[MAX_BLOCKS];

static std::string name_of(const MBarrier& x) { return "the barrier at " + shared_byte(x.offset); }

void ptx::init(Barrier& barrier, unsigned arrivals) {
    const size_t offset = shared_offset(&barrier, "init");
    access(CALLER, &barrier, 8, 8, STORE);
    if (arrivals < 1 || arrivals >= 1 << 20)
        fail(text("makes a barrier for %u arrivals. It takes from 1 to 1048575.", arrivals));
    barrier.index = mbarriers.size();
    mbarriers.push_back({own_rank(), offset, Stamp::of(current), agent_count++, int(arrivals)});
    mbarriers.back().seen.assign(thread_count(), -1);
    uses_mbarriers = true;
}

// Return the index of the barrier that lies at the place of `address` in block `rank`.
static int find_barrier(const void* address, unsigned rank, const char* instruction) {
    if (--fuel < 0) suspend(READY);
    const size_t offset = shared_offset(address, instruction);
    if (!variable_at(offset, 8)) fail_outside(uintptr_t(address), 8, STORE);
    if (rank >= unsigned(block_count))
        fail(text("calls %s for block %u of a cluster of %d.", instruction, rank, block_count));
    const bool own = int(rank) == own_rank();

    uint64_t index;
    memcpy(&index, windows[rank] + offset, 8);
    const bool made = index < mbarriers.size() && mbarriers[index].offset == offset;
    if (!made || (mbarriers[index].made.time() >= cluster_synced &&
                  mbarriers[index].made.races_with(current)))
        fail(text("calls %s for the barrier at %s%s, which may not be ready. "
                  "Is its init missing, or a %s after that?",
                  instruction, shared_byte(offset).c_str(), own ? "" : " in another block",
                  own ? "__syncthreads()" : "sync_cluster()"));
    return index;
}

// End the phase if it is complete, and tell whether it was.
static bool end_phase(int index) {
    MBarrier& x = mbarriers[index];
    if (x.arrivals < x.arrivals_needed || x.landed_bytes != x.announced_bytes) return false;
    for (const Delivery& late : deliveries)
        if (late.barrier == index) {
            report(late.thread,
                   text("starts a load_box at %s, but phase %d of %s can end before the box lands, "
                        "after %d bytes. Does arrive_expecting announce all of the bytes?",
                        text(late.line).c_str(), x.phase, name_of(x).c_str(), x.landed_bytes));
            return true;
        }
    ++x.phase, x.arrivals = x.announced_bytes = x.landed_bytes = 0;
    x.gathered.advance(x.agent, ++now);
    x.released = x.gathered;
    for (int t = x.rank * block_stride; t < (x.rank + 1) * block_stride; ++t)
        if (threads[t].state == AT_MBARRIER && waits[t].barrier == index) threads[t].state = READY;
    return true;
}

static void arrive_at(ptx::Barrier& barrier, unsigned rank, unsigned bytes, Line line) {
    const int index = find_barrier(&barrier, rank, "arrive");
    MBarrier& x = mbarriers[index];
    if (x.arrivals == x.arrivals_needed) {
        const std::string advice = waits[current].was_idle(false)
                                       ? wrong_phase(waits[current])
                                       : "Do too many threads arrive, or is a ptx::wait missing?";
        fail(text("arrives at %s, at %s. But its phase %d already has the %d that init asked for, "
                  "and waits only for bytes. %s",
                  name_of(x).c_str(), text(line).c_str(), x.phase, x.arrivals, advice.c_str()));
    }
    if (x.rank != own_rank()) visits[x.rank] = Stamp::of(current);
    ++x.arrivals, x.announced_bytes += bytes;
    x.gathered.merge(clock_of(current));
    x.gathered.advance(current / WARP, ++now);
    end_phase(index);
    if (!failure.empty()) suspend(EXITED);
}

void ptx::arrive(Barrier& x, Line line) { arrive_at(x, own_rank(), 0, line); }
void ptx::arrive_expecting(Barrier& x, unsigned n, Line line) { arrive_at(x, own_rank(), n, line); }
void ptx::arrive_in_block(Barrier& x, unsigned rank, Line line) { arrive_at(x, rank, 0, line); }

void ptx::wait(Barrier& barrier, unsigned parity, Line line) {
    const int index = find_barrier(&barrier, own_rank(), "wait");
    if (parity > 1)
        fail(text("waits at %s with a parity of %d. A parity is the phase modulo 2.",
                  text(line).c_str(), parity));
    waits[current] = {index, mbarriers[index].agent, int(parity), line};
    while (mbarriers[index].phase % 2 == int(parity)) wait_at(line, AT_MBARRIER);
    MBarrier& x = mbarriers[index];
    waits[current].phase = x.phase, waits[current].repeated = x.seen[current] == x.phase;
    x.seen[current] = x.phase;
    clock_of(current).merge(x.released);
}

// Copies land only when no thread can go on without them, so a thread that fails to wait always
// comes too early. Tell whether any was under way.
static bool land_copies() {
    const bool any = !deliveries.empty();
    while (!deliveries.empty()) {
        const Delivery first = deliveries.front();
        deliveries.erase(deliveries.begin());
        mbarriers[first.barrier].landed_bytes += first.bytes;
        if (end_phase(first.barrier)) break;
    }
    return any;
}

// In a deadlock: say what the thread's barrier lacks.
static std::string what_it_lacks(int thread) {
    const MBarrier& x = mbarriers[waits[thread].barrier];
    const std::string phase = text("for phase %d of %s", x.phase, name_of(x).c_str());
    if (x.arrivals == x.arrivals_needed)
        return text("%s, which was told of %d bytes and has received %d. "
                    "Does arrive_expecting announce the bytes that are copied?",
                    phase.c_str(), x.announced_bytes, x.landed_bytes);
    return text("%s, which has had %d of its %d arrivals. %s", phase.c_str(), x.arrivals,
                x.arrivals_needed,
                x.arrivals ? "Is an arrival missing, or does init ask for too many?"
                           : "Is an arrival missing, or is the parity wrong?");
}

void ptx::sync_cluster(Line line) { wait_at(line, AT_CLUSTER); }

// The cluster has ended. A block's shared memory is gone as soon as its own threads have exited.
static void check_nothing_outlives_its_block() {
    if (!deliveries.empty())
        return report(deliveries[0].thread,
                      text("starts a load_box at %s, which may land after the block has ended. "
                           "Is a ptx::wait for its barrier missing?",
                           text(deliveries[0].line).c_str()));
    for (int rank = 0; rank < block_count; ++rank) {
        const Stamp visit = visits[rank];
        bool over = visit.time() < std::max(cluster_began, cluster_synced);
        for (int t = rank * block_stride; t < (rank + 1) * block_stride; t += WARP)
            over = over || !visit.races_with(t);
        if (!over)
            return report(visit.thread(),
                          text("arrives at a barrier of block %s, which may have ended by then. "
                               "Is a sync_cluster() missing at the end of the kernel?",
                               text(blocks[rank]).c_str()));
    }
}

}  // namespace simulator
