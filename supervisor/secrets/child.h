/* Runs a program for what it prints, without holding up the loop. */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

/* Set the fields down to `new_session`, and zero the rest. */
struct capture {
    struct event_base *loop;
    unsigned timeout_s;
    /* `fault` completes "it ...", and is NULL if it exited with 0. May start the child again. */
    void (*done)(const char *fault, struct span output, void *context);
    void *context;
    bool new_session; /* as for spawn_start() */

    pid_t pid;
    struct event *readable;
    struct event *exited;
    struct buffer output;
};

/* `input` is -1 for none. Its standard error is dropped, since it may show a secret. */
MUST_USE struct result capture_start(struct capture *child, const char *const *argv,
                                     const char *const *env, int input, struct error *err);
/* Kills it, and `done` is not called. */
void capture_stop(struct capture *child);
