/* Runs a program to its end, and keeps what it printed. This blocks. */
#pragma once

#include "base/arena.h"
#include "base/child.h"

struct child_output {
    int status; /* as child_wait_at_most() gives it, or EXIT_NOT_FOUND if it did not start */
    struct span output;
    struct span errors; /* or why it did not start */
};

/* Sets the descriptors of `spawn` itself. A stream of over `size_max` bytes counts as empty. */
struct child_output child_capture(struct spawn spawn, int time_limit_ms, size_t size_max,
                                  struct arena *arena);
