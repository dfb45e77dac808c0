/* A pump copies one stream in the event loop, and masks real values in it. */
#pragma once

#include <event2/event.h>

#include "vault/lease.h"

struct pump_setup {
    int from;
    int to; /* may be a blocking descriptor that a shell shares, so its flags are not changed */
    bool owns_source;            /* closes `from` once the stream has ended */
    bool owns_target;            /* the same for `to` */
    bool is_interactive;         /* a person reads it, so masking holds bytes back only briefly */
    bool is_capped;              /* `to` is a file whose size output_cap.h limits */
    const struct leases *leases; /* the values to mask, or NULL */

    /* Each may be NULL. `done` may free the pump. */
    void (*done)(void *context);
    void (*on_read)(void *context, struct span bytes);
    size_t (*before_write)(void *context, struct span bytes); /* returns how many to write now */
    void (*after_write)(void *context, struct span bytes);
    void *context;
};

struct pump;

/* Returns NULL without memory. The descriptors that the pump would own are then closed. */
struct pump *pump_new(struct event_base *loop, const struct pump_setup *setup);
/* Copies what one read gives, if the source is ready. This does not block. */
void pump_step(struct pump *pump);
/* Copies all that the source has ready. This may block. */
void pump_flush(struct pump *pump);
/* Like pump_flush(), and then ends the stream. */
void pump_drain(struct pump *pump);
/* A paused pump does not read its source. */
void pump_set_paused(struct pump *pump, bool is_paused);
/* The errno for which some of the stream was lost, or 0. */
int pump_failure(const struct pump *pump);
void pump_free(struct pump *pump);
