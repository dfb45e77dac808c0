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
    bool is_capped;              /* the target is a file, which output_cap.h bounds */
    void (*done)(void *context); /* may be NULL, and may free the pump */
    void (*saw)(void *context, struct span bytes); /* of each read; may be NULL */
    void *context;
};

struct pump;

/* NULL for lack of memory; what it would own is then closed. */
struct pump *pump_new(struct event_base *loop, const struct pump_setup *setup);
/* Writes what the source has at hand, which may block, as the stream's end. */
void pump_drain(struct pump *pump);
/* Writes it, and goes on afterwards. */
void pump_flush(struct pump *pump);
/* While it is paused, it leaves the source alone. */
void pump_pause(struct pump *pump, bool is_paused);
/* The errno for which some of the stream was lost, or 0. */
int pump_failure(const struct pump *pump);
void pump_free(struct pump *pump);
