/* Runs a program for what it prints, without blocking the event loop. Its standard error is
 * dropped, since that may show a secret. */
#pragma once

#include <event2/event.h>

#include "base/buffer.h"
#include "base/helper.h"

/* Set the first four fields, and zero the rest. */
struct capture {
    struct event_base *loop;
    unsigned timeout_s;
    /* `fault` is NULL if the program exited with 0, and else words such as "exited with status 1".
     * The callback may start the capture again. */
    void (*done)(const char *fault, struct span output, void *context);
    void *context;

    struct child process;
    struct event *readable;
    struct buffer output;
};

/* A command of the user's, with no input. It keeps the terminal, so that it can ask for a PIN. */
MUST_USE struct result capture_command(struct capture *capture, const char *const *argv,
                                       const char *const *env, struct error *err);
/* One of keyweir's programs, with `input` as its standard input. Ctrl-C does not reach it. */
MUST_USE struct result capture_helper(struct capture *capture, enum helper_program helper,
                                      int input, struct error *err);
/* Kills the program. `done` is not called. */
void capture_stop(struct capture *capture);
