/* Connects to the first of a host's addresses that answers. The next one is tried as soon as one
 * fails or is slow (RFC 8305). */
#pragma once

#include "netd/upstream/names.h"

/* Set the fields down to `context`, and zero the rest. */
struct connector {
    struct event_base *loop;
    struct address addresses[ADDRESSES_MAX];
    size_t count;
    uint16_t port;
    /* Before each try; false gives up. May be NULL. */
    bool (*may_try)(struct address address, void *context);
    /* Called once, from the loop, and may free the connector. `socket` is -1 if `cause` is set. */
    void (*done)(int socket, struct address address, int cause, void *context);
    void *context;

    struct event *tries[ADDRESSES_MAX];
    size_t started;
    struct event *timer;
    int cause;
};

/* False without memory. */
bool connector_start(struct connector *connector);
void connector_stop(struct connector *connector);

/* Puts IPv4 first, and the families in turns after that. */
void addresses_interleave(struct address *addresses, size_t count);
