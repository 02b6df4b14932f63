// Partial 16-byte vectors, for instruction sets that have no masks.
#pragma once
#include "../lesson/vector.h"

namespace {

INLINE Words load_words(const char *from, ptrdiff_t count) {
    if (count == LANES<uint32_t>) return load<Words>(from);
    return Words{load<uint32_t>(from), count > 1 ? load<uint32_t>(from + 4) : 0,
                 count > 2 ? load<uint32_t>(from + 8) : 0, 0};
}

INLINE void store_words(char *to, Words words, ptrdiff_t count) {
    if (count == LANES<uint32_t>) return store(to, words);
    store<uint32_t>(to, words[0]);
    if (count > 1) store<uint32_t>(to + 4, words[1]);
    if (count > 2) store<uint32_t>(to + 8, words[2]);
}

}  // namespace
