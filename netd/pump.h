/* Copies one stream on the loop, and masks real values in it. */
#pragma once

#include <event2/event.h>

#include "vault/lease.h"

struct pump_setup {
    int from;
    int to;           /* may be a user's, which is shared with a shell and so stays blocking */
    bool owns_source; /* each is closed once the stream has ended */
    bool owns_target;
    bool is_interactive;
    const struct leases *leases; /* NULL masks nothing */
    uint64_t size_max;           /* what comes after so many bytes is dropped; or 0 */
    void (*done)(void *context); /* may be NULL, and may free the pump */
    void *context;
};

struct pump;

/* NULL for lack of memory; what it would own is then closed. */
struct pump *pump_new(struct event_base *loop, const struct pump_setup *setup);
/* Writes what the source has at hand, which may block. */
void pump_drain(struct pump *pump);
void pump_free(struct pump *pump);

/* Neither end blocks. */
MUST_USE struct result pipe_open(int *reader, int *writer, struct error *err);
