// NEON with instructions that not every CPU has. They are written in assembly, and only the
// assembler is told of them, so that the compiler uses none of its own accord.
#pragma once
// In GCC the directive outlasts its statement, so the code around it must need nothing newer.
#ifndef __clang__
#pragma GCC target("arch=armv8-a")
#endif
#define EXTENDED ".arch armv8.6-a\n"

#include "neon.h"

namespace {

// sdot: signed bytes by signed bytes, added in fours. All lanes of a are equal, so it names one.
#define SIGNED_QUADS
INLINE Words add_quad_products(Words a, Words b, Words sum) {
    asm(EXTENDED "sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sum) : "w"(b), "w"(a[0]));
    return sum;
}

}  // namespace
