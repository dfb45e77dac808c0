/* Keeps keyweir-front running, and serves the requests that it relays. */
#pragma once

#include "api/opensandbox/egress.h"
#include "base/child.h"

struct front {
    /* The owner sets these. */
    struct egress *egress;
    struct event_base *loop;
    int listener; /* stays open while the front restarts, so that the workload cannot take the port
                   */
    void (*on_failure)(const struct error *err, void *context); /* the front cannot be restarted */
    void *context;

    struct child process;
    struct bufferevent *relay;
    struct event *restart;
};

MUST_USE struct result front_start(struct front *front, struct error *err);
/* Returns once the process has ended. It may never have been started. */
void front_stop(struct front *front);
