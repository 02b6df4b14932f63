// The simulated GPU: one library, which every compiled kernel links to. Read its parts in order.
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <algorithm>
#include <string>
#include <unordered_map>
#include <vector>

#include "../simulator.h"
#include "fibers.h"
#include "threads.h"
#include "order.h"
#include "shared.h"
#include "traffic.h"
#include "races.h"
#include "memory.h"
#include "ptx.h"
// These three are Hopper's.
#include "mbarriers.h"
#include "bulk.h"
#include "wgmma.h"

#include "scheduler.h"

namespace simulator {

extern "C" void simulator_start(const Launch* next) {
    launch = *next, cluster = {1, 1, 1};
    start_grid();
}

extern "C" int simulator_run() { return run_grid(); }

extern "C" const char* simulator_failure() { return failure.c_str(); }

extern "C" const Request* simulator_trace(size_t* count) {
    *count = trace.size();
    return trace.data();
}

}  // namespace simulator
