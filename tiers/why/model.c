/* A model of each thread's caches, which counts what becomes of every access. It is called between
   any two instructions, so it is compiled to leave the vector registers alone. */
#include <stdint.h>
#include <stdlib.h>
#ifdef _WIN32
#include <windows.h>
#define THIS_THREAD GetCurrentThreadId()
#define CONVENTION __attribute__((sysv_abi))
#else
#include <pthread.h>
#define THIS_THREAD pthread_self()
#define CONVENTION
#endif

enum { LINE = 64, WAYS = 8, CACHES = 3, TLBS = 2, STACK = 3, OTHER = 4, REGIONS = 5 };

/* What one site did in one region. COUNTS in tracing.py is the same record. */
typedef struct {
    int64_t runs, bytes, address, stride, votes;
    int64_t lines[TLBS + 1][CACHES + 1]; /* by how many TLBs, and how many caches, missed */
} Counts;

typedef struct {
    int64_t id, accesses, top_of_stack;
    int64_t *held[CACHES + TLBS]; /* WAYS numbers for each set, most recently used first */
} Thread;

/* tracing.py sets these. A TLB is a cache of where pages lie, and here it is just another level. */
int64_t sets[CACHES + TLBS], page_bits, matrices[3][2], sites, most_threads, most_accesses;
void (*stop)(void);
int64_t used; /* how many threads have come */
static Thread *threads;
static Counts (*counts)[REGIONS], (*tables)[REGIONS];

void start(void *table) {
    threads = calloc(most_threads, sizeof(Thread));
    for (Thread *thread = threads; thread < threads + most_threads; thread++)
        for (int level = 0; level < CACHES + TLBS; level++)
            thread->held[level] = calloc(sets[level] * WAYS, sizeof(int64_t));
    counts = tables = table;
}

/* A sample has a table of its own, so that it leaves out the cold start. */
void begin_sample(void) { counts = tables + most_threads * sites; }

static Thread *this_thread(void) {
    int64_t id = (int64_t)THIS_THREAD;
    Thread *thread = threads;
    while (thread->id != id && thread < threads + most_threads - 1)
        if (!thread->id && __sync_bool_compare_and_swap(&thread->id, 0, id))
            __sync_add_and_fetch(&used, 1);
        else
            thread++;
    return thread;
}

/* Look for a line or a page in one level after another, and return how many lacked it. */
static int misses(Thread *thread, int first, int levels, int64_t number) {
    for (int level = first; level < first + levels; level++) {
        int64_t *set = thread->held[level] + (uint32_t)number % (uint32_t)sets[level] * WAYS;
        int64_t moving = number;
        for (int way = 0; way < WAYS; way++) {
            int64_t found = set[way];
            set[way] = moving, moving = found;
            if (found == number) return level - first;
        }
    }
    return levels;
}

CONVENTION void note(int64_t address, int64_t bytes, int64_t site) {
    if (!counts) return; /* The kernel is still being loaded. */
    Thread *thread = this_thread();
    Counts *count = counts[(thread - threads) * sites + site];
    int64_t stack = (int64_t)__builtin_frame_address(0), region = OTHER;
    if (stack > thread->top_of_stack) thread->top_of_stack = stack;
    if (!bytes) return (void)count->runs++;
    if (++thread->accesses == most_accesses / 2) begin_sample();
    if (thread->accesses == most_accesses) stop();

    if (stack - 512 <= address && address < thread->top_of_stack + 512) region = STACK;
    for (int i = 0; i < 3; i++)
        if (matrices[i][0] <= address && address < matrices[i][1]) region = i;
    count += region;
    count->runs++, count->bytes += bytes;
    /* Boyer and Moore's vote, which finds the stride that most steps have. */
    if (!count->votes) count->stride = address - count->address;
    count->votes += address - count->address == count->stride ? 1 : -1;
    count->address = address;
    for (int64_t line = address / LINE; line * LINE < address + bytes; line++) {
        int tlbs = misses(thread, CACHES, TLBS, line * LINE >> page_bits);
        count->lines[tlbs][misses(thread, 0, CACHES, line)]++;
    }
}
