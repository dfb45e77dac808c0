/* Runs one keyweir-ship for each sink. Each reads the log's file, so a slow sink delays nothing. */
#pragma once

#include <event2/event.h>

#include "base/child.h"
#include "policy/host_config.h"

/* A zeroed struct has no senders. It must not move once it has been started. */
struct shipping {
    const struct host_config *config;
    int roots;
    bool follows;
    struct arena arena;
    const char **logs;
    struct sink_sender *senders;
    size_t sender_count;
    int run[2]; /* a pipe; the senders follow the log until it is closed */
};

enum shipping_span {
    SHIP_WHAT_IS_THERE,
    SHIP_UNTIL_RUN_ENDS,
};

MUST_USE struct result shipping_start(struct shipping *shipping, const struct host_config *config,
                                      int roots, const char *const *logs, enum shipping_span span,
                                      struct error *err);
/* From now on, a sender that a signal kills is started again. It goes on where it was. */
MUST_USE struct result shipping_keep_alive(struct shipping *shipping, struct event_base *loop,
                                           struct error *err);
/* `time_limit_ms` is for all senders together, and may be CHILD_NO_TIME_LIMIT. Returns false, after
 * a notice, if a sink lacks any record. */
bool shipping_finish(struct shipping *shipping, int time_limit_ms);
