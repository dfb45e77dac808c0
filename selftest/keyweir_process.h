/* The installed keyweir, as a child process. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

struct keyweir_process {
    pid_t pid;  /* 0 unless it was started and not waited for */
    int ended;  /* can be read once it has */
    int input;  /* the writing end of its standard input */
    int output; /* the reading end of its standard output */
    int errors; /* a file with all of its standard error */
};

#define KEYWEIR_PROCESS_NONE \
    ((struct keyweir_process){.ended = -1, .input = -1, .output = -1, .errors = -1})

MUST_USE struct result keyweir_start(struct keyweir_process *process, const char *const *arguments,
                                     const char *const *env, struct error *err);
/* Blocks, and returns its status as a shell would. */
int keyweir_wait(struct keyweir_process *process);
void keyweir_add_errors(const struct keyweir_process *process, struct buffer *out);
/* Kills it if it still runs. */
void keyweir_close(struct keyweir_process *process);

/* A descriptor that can be read once the process has ended, or -1. */
int process_watch(pid_t pid);
