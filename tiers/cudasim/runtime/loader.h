// Asks the system which library an address belongs to.
#pragma once

#ifdef _WIN32
// windows.h would define hundreds of macros, with names that we use.
extern "C" void* RtlPcToFileHeader(const void* address, void** base);
#else
#include <dlfcn.h>
#endif

namespace simulator {

// Return where the library whose code or variables hold `address` begins, or null.
static void* library_of(const void* address) {
#ifdef _WIN32
    void* base;
    return RtlPcToFileHeader(address, &base);
#else
    Dl_info found;
    return dladdr(address, &found) ? found.dli_fbase : nullptr;
#endif
}

}  // namespace simulator
