/* Follows a call on a libevent loop. */
#pragma once

#include "control/client.h"

struct event_base;
struct control_watch;

/* Without an arena, what the callbacks get lasts only until they return. Either callback may free
 * the watch. */
struct control_watch_setup {
    struct event_base *loop;
    unsigned timeout_s;  /* for which the sandbox may be silent; 0 for no limit */
    struct arena *arena; /* if set, events and the reply borrow from it */
    void (*on_event)(const struct control_event *event, void *context); /* may be NULL */
    /* Called once, and never from within control_watch_new(). Either `reply` or `err` is NULL. */
    void (*on_end)(const union control_reply *reply, const struct error *err, void *context);
    void *context;
};

/* Takes over `call`, even on failure. The call can be used for sending until the watch is freed. */
MUST_USE struct result control_watch_new(struct control_call *call,
                                         const struct control_watch_setup *setup,
                                         struct control_watch **made, struct error *err);
struct control_call *control_watch_call(const struct control_watch *watch);
/* Closes the call. `watch` may be NULL. */
void control_watch_free(struct control_watch *watch);
