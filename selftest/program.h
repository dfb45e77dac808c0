/* The installed keyweir, as a child process. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

struct program {
    pid_t pid;  /* 0 unless it was started and not waited for */
    int ended;  /* can be read once it has */
    int input;  /* the writing end of its standard input */
    int output; /* the reading end of its standard output */
    int errors; /* a file with all of its standard error */
};

#define PROGRAM_NONE ((struct program){0, -1, -1, -1, -1})

MUST_USE struct result program_start(struct program *program, const char *const *arguments,
                                     const char *const *env, struct error *err);
/* Blocks, and returns its status as a shell would. */
int program_wait(struct program *program);
void program_add_errors(const struct program *program, struct buffer *out);
/* Kills it if it still runs. */
void program_close(struct program *program);

/* A descriptor that can be read once the process has ended, or -1. */
int process_watch(pid_t pid);
