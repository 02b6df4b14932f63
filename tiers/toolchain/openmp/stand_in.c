/* Stands in for OpenMP's library, which zig and Apple's Clang lack. They do understand the pragmas,
   and turn each into calls of the functions below. It has parallel regions and loops, barriers,
   reductions, and critical, single and master blocks. Tasks, locks and ordered do not link.

   It is hidden inside the library that uses it, and its threads last for one region. So it cannot
   clash with a real OpenMP in the same process. $OMP_NUM_THREADS is read at each region. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/time.h>

#pragma GCC visibility push(hidden)

/* Clang makes a region's body a function, with an argument for each variable that it shares. */
enum { MOST_SHARED = 64, STACK_BYTES = 8 << 20 };
#define FOUR(F, i) F(i), F(i + 1), F(i + 2), F(i + 3)
#define SIXTEEN(F, i) FOUR(F, i), FOUR(F, i + 4), FOUR(F, i + 8), FOUR(F, i + 12)
#define ALL(F) SIXTEEN(F, 0), SIXTEEN(F, 16), SIXTEEN(F, 32), SIXTEEN(F, 48)
#define PARAMETER(i) void *
#define ARGUMENT(i) self.team->shared[i]
typedef void (*Body)(int *, int *, ALL(PARAMETER));

typedef struct {
    Body body;
    void *shared[MOST_SHARED];
    int arrived, barriers_passed;
} Team;

typedef struct {
    Team *team; /* Null outside any region. */
    int number, count;
    /* Its next chunk of a loop, the chunks' length, and the loop's last pass. */
    int64_t next, chunk, last;
} Member;

static __thread Member self = {.count = 1};
/* What omp_set_num_threads has asked for, and a num_threads clause for the next region. */
static __thread int usual_count, next_count;

int omp_get_thread_num(void) { return self.number; }
int omp_get_num_threads(void) { return self.count; }
int omp_get_num_procs(void) { return GEMM_TIERS_CORES; }
int omp_in_parallel(void) { return self.count > 1; }
void omp_set_num_threads(int threads) { usual_count = threads; }
void omp_set_dynamic(int allowed) {}

int omp_get_max_threads(void) {
    const char *setting = getenv("OMP_NUM_THREADS");
    if (usual_count > 0) return usual_count;
    return setting && atoi(setting) > 0 ? atoi(setting) : GEMM_TIERS_CORES;
}

double omp_get_wtime(void) {
    struct timeval now;
    gettimeofday(&now, NULL);
    return now.tv_sec + 1e-6 * now.tv_usec;
}

/* ---- Regions. Each call begins with its place in the source and its thread, which we ignore. */
#define CALLER void *place, int thread

static void *take_part(void *member) {
    const Member before = self;
    self = *(Member *)member;
    int number = self.number;
    self.team->body(&number, &number, ALL(ARGUMENT));
    self = before;
    return NULL;
}

void __kmpc_fork_call(void *place, int shared, Body body, ...) {
    if (shared > MOST_SHARED) abort();
    Team team = {.body = body};
    va_list values;
    va_start(values, body);
    for (int i = 0; i < shared; i++) team.shared[i] = va_arg(values, void *);
    va_end(values);

    /* A region inside another has one thread. */
    const int count = self.team ? 1 : next_count > 0 ? next_count : omp_get_max_threads();
    next_count = 0;
    Member members[count];
    pthread_t threads[count];
    pthread_attr_t roomy;
    pthread_attr_init(&roomy);
    pthread_attr_setstacksize(&roomy, STACK_BYTES);
    for (int i = 0; i < count; i++) {
        members[i] = (Member){.team = &team, .number = i, .count = count};
        if (i && pthread_create(&threads[i], &roomy, take_part, &members[i])) abort();
    }
    take_part(&members[0]);
    for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
    pthread_attr_destroy(&roomy);
}

int __kmpc_global_thread_num(void *place) { return self.number; }
void __kmpc_push_num_threads(CALLER, int threads) { next_count = threads; }
void __kmpc_push_proc_bind(CALLER, int policy) {}

/* If a region's `if` clause is false, its caller runs the body alone, between these two. */
static __thread struct Outer {
    Member member;
    struct Outer *outer;
} *outer;

void __kmpc_serialized_parallel(CALLER) {
    struct Outer *saved = malloc(sizeof *saved);
    *saved = (struct Outer){self, outer};
    outer = saved, self = (Member){.team = self.team, .count = 1}, next_count = 0;
}

void __kmpc_end_serialized_parallel(CALLER) {
    struct Outer *saved = outer;
    self = saved->member, outer = saved->outer;
    free(saved);
}

/* ---- Waiting. */

void __kmpc_barrier(CALLER) {
    if (self.count == 1) return;
    int *arrived = &self.team->arrived, *passed = &self.team->barriers_passed;
    const int before = __atomic_load_n(passed, __ATOMIC_SEQ_CST);
    if (__atomic_add_fetch(arrived, 1, __ATOMIC_SEQ_CST) == self.count) {
        *arrived = 0;
        __atomic_add_fetch(passed, 1, __ATOMIC_SEQ_CST);
    }
    while (__atomic_load_n(passed, __ATOMIC_SEQ_CST) == before) sched_yield();
}

void __kmpc_critical(CALLER, int *lock) {
    while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE)) sched_yield();
}

void __kmpc_end_critical(CALLER, int *lock) { __atomic_store_n(lock, 0, __ATOMIC_RELEASE); }
void __kmpc_flush(void *place) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
int __kmpc_single(CALLER) { return self.number == 0; }
int __kmpc_master(CALLER) { return self.number == 0; }
void __kmpc_end_single(CALLER) {}
void __kmpc_end_master(CALLER) {}

/* The answer 1 has each thread add its part to the total, while it holds the lock. */
#define REDUCTION(NAME)                                                                       \
    int __kmpc_##NAME(CALLER, int count, size_t bytes, void *parts, void *add, int *lock) {   \
        return __kmpc_critical(place, thread, lock), 1;                                       \
    }                                                                                         \
    void __kmpc_end_##NAME(CALLER, int *lock) { __kmpc_end_critical(place, thread, lock); }
REDUCTION(reduce)
REDUCTION(reduce_nowait)

/* ---- Loops. Clang numbers a loop's passes from 0. Whatever the schedule, they are cut into
   chunks, which are dealt out in turn. A static loop that names no chunk has one for each thread. */

enum { SCHEDULE_BITS = 0xff, STATIC_IN_CHUNKS = 33, STATIC = 34 };

static int64_t chunk_of(int schedule, int64_t last, int64_t chunk) {
    const int even = (schedule & SCHEDULE_BITS) == STATIC || chunk < 1;
    return even ? last / self.count + 1 : chunk;
}

#define LOOPS(NAME, T, SIGNED)                                                                \
    void __kmpc_for_static_init_##NAME(CALLER, int schedule, int *has_last, T *first, T *last, \
                                       SIGNED *stride, SIGNED step, SIGNED wanted) {          \
        const int in_chunks = (schedule & SCHEDULE_BITS) == STATIC_IN_CHUNKS;                 \
        const int64_t chunk = chunk_of(in_chunks ? schedule : STATIC, *last, wanted);         \
        *has_last = *last / chunk % self.count == self.number;                                \
        *first = self.number * chunk, *last = *first + chunk - 1;                             \
        *stride = self.count * chunk;                                                         \
    }                                                                                         \
    void __kmpc_dispatch_init_##NAME(CALLER, int schedule, T first, T last, SIGNED step,      \
                                     SIGNED wanted) {                                         \
        self.chunk = chunk_of(schedule, last, wanted);                                        \
        self.next = self.number * self.chunk, self.last = last;                               \
    }                                                                                         \
    int __kmpc_dispatch_next_##NAME(CALLER, int *has_last, T *first, T *last, SIGNED *step) { \
        if (self.next > self.last) return 0;                                                  \
        *has_last = self.next + self.chunk > self.last, *step = 1;                            \
        *first = self.next, *last = *has_last ? self.last : self.next + self.chunk - 1;       \
        self.next += self.count * self.chunk;                                                 \
        return 1;                                                                             \
    }
LOOPS(4, int32_t, int32_t)
LOOPS(4u, uint32_t, int32_t)
LOOPS(8, int64_t, int64_t)
LOOPS(8u, uint64_t, int64_t)

void __kmpc_for_static_fini(CALLER) {}
void __kmpc_dispatch_deinit(CALLER) {}
