/* Starts a program that has only the descriptors and variables that it is given, and that dies with
 * its parent. base/child.h builds on this. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

enum {
    SPAWN_FDS_MAX = 32
};

struct spawn {
    char *const *argv; /* argv[0] is a path, or a name to look up in the caller's PATH */
    char *const *env;  /* NULL for an empty environment */
    const int *fds;    /* fds[i] becomes descriptor i, and -1 /dev/null; the rest are closed */
    size_t fd_count;
    bool new_session; /* out of reach of the terminal and its signals */
    /* With CLONE_NEW* flags, it starts in `user_namespace` with all capabilities there. */
    int namespaces;
    int user_namespace;
    const int *program; /* if set, an open file to run; argv[0] is then only its name */
};

/* Returns once the program runs. On failure errno tells the cause. Callers use child_start(). */
MUST_USE struct result spawn_start(const struct spawn *spawn, pid_t *pid, struct error *err);

/* Blocks until the child ends, and returns its status as a shell would. Callers use child_wait(),
 * except in the guest's init, which does not link libevent. */
int spawn_wait(pid_t pid);

/* A status from waitpid(), as a shell would report it. */
int shell_status(int wait_status);

/* Runs the program in place of this process, searching PATH. On failure it prints the cause, and
 * exits with 126 or 127, as a shell would. */
_Noreturn void exec_or_exit(char *const *argv);

/* Makes this process's capabilities ambient, so that an ordinary user keeps them across exec(). */
bool keep_capabilities(void);
