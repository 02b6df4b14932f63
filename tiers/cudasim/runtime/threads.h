// The launch, its blocks and its threads. One cluster of blocks exists at a time, and in most
// kernels a cluster is a single block. One of its threads runs, until it has to wait for others.
#pragma once

namespace simulator {

constexpr int MAX_BLOCKS = 8, MAX_THREADS = MAX_BLOCKS * 1024;

// Memory that the kernel may use.
struct Buffer {
    const char* name;
    uintptr_t begin, end;
    int writable;
};

// launch.py lays this out again.
struct Launch {
    void (*entry)(void**);
    void** arguments;
    dim3 grid, block;
    size_t dynamic_shared_bytes;
    const Buffer* buffers;
    size_t buffer_count;
    uint64_t* counts;  // Null, unless somebody is counting or tracing.
    int tracing;
};

// What a thread waits at. An exchange is an instruction of a whole warp, such as a shuffle.
enum State { READY, AT_BARRIER, AT_EXCHANGE, AT_MBARRIER, AT_WGMMA, AT_CLUSTER, EXITED };

struct Thread {
    char* stack;
    void* stack_pointer;
    dim3 index;
    int rank;  // Of its block, in the cluster.
    State state;
    Line line;  // The last one at which it waited, or started a copy or a product.
    // Of its exchange: the instruction, the lanes that take part, and whether it orders memory.
    const char* instruction;
    unsigned mask;
    bool orders;
};

static Launch launch;
static dim3 cluster, blocks[MAX_BLOCKS];
// Threads are numbered through the cluster. Each block takes `block_stride` numbers: its size,
// rounded up to whole warps. The spare ones count as exited.
static Thread threads[MAX_THREADS];
static int block_count, block_threads, block_stride, current;
static Message sent[MAX_THREADS], received[MAX_THREADS];
static char* current_stack;
static void* scheduler;  // Its stack pointer.
static std::string failure;

// Now and then the scheduler returns to Python, so that Ctrl-C can stop even an endless loop.
static int64_t fuel;

dim3 thread_index() { return threads[current].index; }
dim3 block_index() { return blocks[threads[current].rank]; }
dim3 block_size() { return launch.block; }
dim3 grid_size() { return launch.grid; }
int lane() { return current % WARP; }

static int own_rank() { return threads[current].rank; }
static int thread_count() { return block_count * block_stride; }
static bool is_spare(int thread) { return thread % block_stride >= block_threads; }

static bool on_stack(const void* address) {
    return uintptr_t(address) - uintptr_t(current_stack) < STACK_BYTES;
}

// A kernel's global variables are initialised when it is loaded, and so by no simulated thread.
static bool in_thread() { return on_stack(__builtin_frame_address(0)); }

// Hand the CPU to the scheduler, until this thread is READY and has its turn again.
static void suspend(State state) {
    threads[current].state = state;
    switch_stacks(&threads[current].stack_pointer, scheduler);
}

static void wait_at(Line line, State state) { threads[current].line = line, suspend(state); }
void barrier(Line line) { wait_at(line, AT_BARRIER); }

const Message* exchange(const char* instruction, unsigned mask, const void* mine, size_t size,
                        bool orders) {
    if (size) memcpy(&sent[current], mine, size);
    Thread& thread = threads[current];
    thread.instruction = instruction, thread.mask = mask, thread.orders = orders;
    suspend(AT_EXCHANGE);
    return &received[current - lane()];
}

bool ptx::elected() {
    exchange("elected()", ~0u, nullptr, 0);
    return lane() == 0;
}

// ---- Saying what went wrong.

__attribute__((cold, format(printf, 1, 2))) static std::string text(const char* format, ...) {
    char result[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(result, sizeof result, format, values);
    va_end(values);
    return result;
}

static std::string text(dim3 at) { return text("(%u, %u, %u)", at.x, at.y, at.z); }
static std::string text(Line line) { return text("%s:%d", line.file, line.number); }

static std::string name_of(int thread) {
    const Thread& t = threads[thread];
    return text("thread %s of block %s", text(t.index).c_str(), text(blocks[t.rank]).c_str());
}

// End the launch. The words follow "thread (x, y, z) of block (x, y, z)".
static void report(int thread, const std::string& words) {
    failure = name_of(thread) + " " + words;
}

// The same from inside a thread, which never runs again.
[[noreturn]] static void fail(int thread, const std::string& words) {
    report(thread, words);
    suspend(EXITED);
    __builtin_unreachable();
}

[[noreturn]] static void fail(const std::string& words) { fail(current, words); }

}  // namespace simulator
