/* Hearing Ctrl-C in a long loop. Python runs signal handlers only when it is asked to, with the
   GIL. So a loop calls `interrupted` often: the thread that started the Watch asks Python ten times
   a second, and its answer stops the other threads too. */
#pragma once
#include <Python.h>
#include <stddef.h>

#include "../system/system.h"

typedef struct Watch {
    unsigned long caller;
    int64_t next_look;
    int stopped;
    ptrdiff_t steps;
} Watch;

static inline Watch start_watch(void) {
    Watch watch = {PyThread_get_thread_ident(), milliseconds_now() + 100, 0, 0};
    return watch;
}

static inline int is_caller(const Watch *watch) {
    return PyThread_get_thread_ident() == watch->caller;
}

static inline int interrupted(Watch *watch) {
    if (is_caller(watch) && !watch->stopped && milliseconds_now() > watch->next_look) {
        PyGILState_STATE gil = PyGILState_Ensure();
        if (PyErr_CheckSignals()) __atomic_store_n(&watch->stopped, 1, __ATOMIC_RELAXED);
        PyGILState_Release(gil);
        watch->next_look = milliseconds_now() + 100;
    }
    return __atomic_load_n(&watch->stopped, __ATOMIC_RELAXED);
}

/* The handler's exception is still pending, so -1 raises it. */
static inline int raise_if_interrupted(const Watch *watch) { return watch->stopped ? -1 : 0; }

/* For a loop on one thread, which has done `steps` more multiply-adds. */
static inline int listen_for_ctrl_c(Watch *watch, ptrdiff_t steps) {
    if ((watch->steps += steps) < 1 << 16) return 0;
    watch->steps = 0;
    return -interrupted(watch);
}
