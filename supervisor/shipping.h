/* A keyweir-ship for each sink. It reads the log's file, so a sink can hold up nothing. */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "policy/host_config.h"

/* A zeroed one has none. */
struct shipping {
    const struct host_config *config;
    int roots;
    struct buffer logs; /* encoded */
    bool follows;
    pid_t *shippers;
    struct event *revival;
    int run[2]; /* a pipe; they go on until it is closed */
};

MUST_USE struct result shipping_start(struct shipping *shipping, const struct host_config *config,
                                      int roots, const char *const *logs, bool follows,
                                      struct error *err);
/* Starts again those that a signal has killed. Each goes on where it was. */
MUST_USE struct result shipping_keep_alive(struct shipping *shipping, struct event_base *loop,
                                           struct error *err);
/* Waits that long, or with -1 until they end. False, after a notice, if a sink lacks anything. */
bool shipping_finish(struct shipping *shipping, int patience_ms);
