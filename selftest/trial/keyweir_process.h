/* The installed keyweir, as a child process. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/child.h"

struct keyweir_process {
    struct child child;
    int ended;  /* readable once the process has ended; for the lab's poll loop */
    int input;  /* the writing end of its standard input */
    int output; /* the reading end of its standard output */
    int errors; /* a file with all of its standard error */
};

#define KEYWEIR_PROCESS_NONE \
    ((struct keyweir_process){.ended = -1, .input = -1, .output = -1, .errors = -1})

MUST_USE struct result keyweir_start(struct keyweir_process *process, const char *const *arguments,
                                     const char *const *env, struct error *err);
/* Adds all that the process has written to its standard error. */
void keyweir_add_errors(const struct keyweir_process *process, struct buffer *out);
/* Kills the process if it is still running. */
void keyweir_close(struct keyweir_process *process);

/* Returns a descriptor that is readable once the process has ended, or -1. The process need not be
 * a child. */
int process_watch(pid_t pid);
