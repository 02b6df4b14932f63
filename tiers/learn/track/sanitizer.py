"""Finds the line at which a file leaves its arrays, or loops for ever.

AddressSanitizer is an option of GCC and clang that checks every load and store. Python cannot load
such code, so the file becomes a small program, which multiplies matrices of the sizes it is given.
"""

import os
import re
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from tiers import toolchain
from tiers.testing import compiler

PROGRAM = """
#define main learners_main
#include "learner.c"
#undef main

#include <stdio.h>
#include <stdlib.h>

#ifdef TRACK_SANITIZED
#include <sanitizer/asan_interface.h>
#include <signal.h>
#include <sys/time.h>

static void track_give_up(int signal_number) {
    fputs("endless loop\\n", stderr);
    __sanitizer_print_stack_trace();
    _Exit(1);
}

/* A limit on CPU time, so that a busy machine is not taken for an endless loop. */
static void track_limit(long seconds) {
    signal(SIGVTALRM, track_give_up);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define track_limit(seconds)
#endif

/* A matrix between two margins, which are reported if they are touched. */
static float *track_matrix(char name, long count) {
    long margin = 1 << 18;
    float *x = (float *)malloc((count + 2 * margin) * sizeof(float)) + margin;
    for (long i = 0; i < count; i++) x[i] = i + 1;
    ASAN_POISON_MEMORY_REGION(x - margin, margin * sizeof(float));
    ASAN_POISON_MEMORY_REGION(x + count, margin * sizeof(float));
    fprintf(stderr, "matrix %c %p %p %p %p\\n", name, x - margin, x, x + count, x + count + margin);
    return x;
}

int main(int count, char **words) {
    long m = atol(words[1]), n = atol(words[2]), k = atol(words[3]);
    track_limit(2 + m * n * k / 5000000);
    setvbuf(stdout, NULL, _IONBF, 0);
    gemm(m, n, k, track_matrix('a', m * k), track_matrix('b', k * n), track_matrix('c', m * n));
}
"""
SANITIZER = ("-fsanitize=address", "-g", "-DTRACK_SANITIZED")
NO_SANITIZER = "This compiler has no AddressSanitizer, so we cannot name the line of a bad address."
SETTINGS = {
    "ASAN_OPTIONS": "detect_leaks=0:allow_addr2line=1:hard_rss_limit_mb=4000",
    "OMP_WAIT_POLICY": "passive",
}
FRAME = re.compile(r"#\d+ \S+ in (\S+) .*\blearner\.c:(\d+)")
#: The starting code of stage 4. A fault in these lies with their caller.
HELPERS = ("load", "store")


@dataclass(frozen=True)
class Run:
    """What the program did on one product."""

    shape: tuple[int, int, int]
    printed: str = ""
    #: What went wrong, such as "reads past the end of b", or "" if nothing did.
    fault: str = ""
    #: The line at which it happened, and then those of the calls that led there.
    lines: tuple[int, ...] = ()
    endless: bool = False


def has_sanitizer() -> bool:
    """Tell whether the compiler has one. zig has none, and ours needs a POSIX timer."""
    if toolchain.is_zig("C") or not hasattr(signal, "setitimer"):
        return False
    return not compiler.refusal(SANITIZER, program=True)


class Sanitized:
    """The program made of `text`. With no sanitizer, its runs show only what it prints."""

    def __init__(self, text: str, flags: Sequence[str], threads: int, time_limit: float) -> None:
        source = compiler.saved("program.c", PROGRAM)
        source.with_name("learner.c").write_text(text, encoding="utf-8")
        self._program, self._time_limit = source.with_suffix(".absent"), time_limit
        self._settings = os.environ | SETTINGS | {"OMP_NUM_THREADS": str(threads)}
        with suppress(compiler.CompileError, OSError):
            checks = SANITIZER * has_sanitizer()
            self._program = compiler.link(source, [*checks, "-O1", "-w", *flags], program=True)

    def run(self, shape: tuple[int, int, int]) -> Run:
        """Multiply matrices of these sizes, and stop at the first fault."""
        try:
            done = subprocess.run(
                [self._program, *map(str, shape)],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env=self._settings,
                timeout=self._time_limit,
            )
        except (OSError, subprocess.TimeoutExpired):
            return Run(shape)
        # The first stack in a report is that of the fault, and an empty line ends it.
        stack = "#0" + done.stderr.partition("#0")[2].partition("\n\n")[0]
        lines = tuple(int(line) for name, line in FRAME.findall(stack) if name not in HELPERS)
        if not lines:
            return Run(shape, done.stdout)
        endless = "endless loop\n" in done.stderr
        fault = "is in a loop that never ends" if endless else _fault(done.stderr)
        return Run(shape, done.stdout, fault, lines, endless)


def _fault(report: str) -> str:
    """Put the sanitizer's report in a few words. There are none for a kind that we do not know."""
    found = re.search(r"AddressSanitizer: (?:attempting )?([\w-]+)(?:.*? (0x\w+))?", report)
    if not found:
        return ""
    kind, address = found[1], int(found[2] or "0", 16)
    verb = "writes" if "WRITE" in report else "reads"
    for name, *marks in re.findall(r"(?m)^matrix (\w) (\w+) (\w+) (\w+) (\w+)$", report):
        before, start, _, after = (int(mark, 16) for mark in marks)
        if before <= address < after and kind != "free":
            return f"{verb} {'before the start' if address < start else 'past the end'} of {name}"
    if kind == "heap-buffer-overflow":
        size = re.search(r"(\d+)-byte region", report)
        made = FRAME.search(report.partition("allocated by")[2])
        if size and made:
            return f"{verb} outside the {int(size[1]):,} bytes that line {made[2]} allocates"
    if array := re.search(r"'(\w+)'.*<== Memory access|global variable '(\w+)'", report):
        return f"{verb} outside the array {array[1] or array[2]}"
    if kind == "SEGV" or "buffer-" in kind or kind in ("use-after-poison", "unknown-crash"):
        return f"{verb} at an address that is in none of its arrays, or is not aligned"
    return {
        "heap-use-after-free": f"{verb} a buffer after it was freed",
        "double-free": "frees a buffer for the second time",
        "free": "frees an address that did not come from aligned_alloc or malloc",
        "stack-overflow": "has a local array that is too large: get it from aligned_alloc",
        "FPE": "divides a whole number by 0",
    }.get(kind, "")
