/* The runtime that is linked into a program. Unless PRECISION_RUN names a folder with the rules of
 * a run, the program computes as it would without it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "runtime.h"

static _Noreturn void fail(const char *what) {
    fprintf(stderr, "error: the precision profiler could not %s.\n", what);
    _exit(2);
}

static void *zeros(size_t count, size_t size) {
    size_t bytes = (count * size / 64 + 1) * 64; /* Threads share no cache line. */
    void *memory = aligned_alloc(64, bytes);
    if (!memory)
        fail("get memory for its books");
    return memset(memory, 0, bytes);
}

/* One object, so that the parts need export nothing to each other. */
#include "scopes.c"
#include "shadows.c"
#include "measures.c"
#include "tallies.c"

__attribute__((noinline)) void precision_start(void) {
    static int has_started;
    if (has_started++)
        return;
    folder = getenv("PRECISION_RUN");
    read_rules();
    if (precision_version != QUICK)
        reserve_shadows();
    if (folder)
        arrange_tallies();
}

/* Each shared library has a copy of this, and all call the first `precision_start`. */
__attribute__((constructor(101))) static void start(void) { precision_start(); }
