/* A count of products and their time, by dtype, sizes and verdict. Any thread may add to it without
   the GIL. It takes no lock, which a fork could copy while it is held. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct {
    ptrdiff_t type, verdict, m, n, k;
} TallyKey;

typedef struct {
    uint64_t hash; /* of the key, and 0 while the row is free */
    TallyKey key;
    int64_t products, nanoseconds;
} TallyRow;

/* Once this many sizes are known, any others share a row whose sizes are -1. The rest of the table
   has room for those rows, and keeps searches short. */
enum { TALLY_SIZES = 2048, TALLY_ROWS = 4096 };
static TallyRow tally_rows[TALLY_ROWS];
static int tally_used;

static inline uint64_t hash_of(TallyKey key) {
    const ptrdiff_t parts[] = {key.type, key.verdict, key.m, key.n, key.k};
    uint64_t hash = 0;
    for (int i = 0; i < 5; i++) {
        hash = (hash + (uint64_t)parts[i] + 1) * 0x9E3779B97F4A7C15u;
        hash ^= hash >> 32;
    }
    return hash | 1;
}

static TallyRow *row_for(TallyKey key) {
    uint64_t hash = hash_of(key);
    for (uint64_t i = hash >> 1;; i++) {
        TallyRow *row = &tally_rows[i % TALLY_ROWS];
        uint64_t found = __atomic_load_n(&row->hash, __ATOMIC_RELAXED);
        if (!found) {
            if (key.m >= 0 && __atomic_load_n(&tally_used, __ATOMIC_RELAXED) >= TALLY_SIZES)
                return row_for((TallyKey){key.type, key.verdict, -1, -1, -1});
            found = __sync_val_compare_and_swap(&row->hash, 0, hash);
            if (!found) {
                __sync_fetch_and_add(&tally_used, 1);
                row->key = key;
                return row;
            }
        }
        if (found == hash) return row;
    }
}

static inline void add_to_tally(TallyKey key, int64_t products, int64_t nanoseconds) {
    TallyRow *row = row_for(key);
    __sync_fetch_and_add(&row->products, products);
    __sync_fetch_and_add(&row->nanoseconds, nanoseconds);
}
