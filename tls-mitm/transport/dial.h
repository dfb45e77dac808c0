/* Asks netd for the way to a connection's destination. */
#pragma once

#include "base/arena.h"
#include "tls-mitm/transport/connection.h"

/* A zeroed dial has not begun. When it is answered, the connection is advanced. */
struct dial {
    struct connection *connection;
    struct waiter waiter;
    struct wire *wire; /* is opened on the socket */
    bool offers_kept;
    bool answered;
    enum outcome outcome;
    bool takes_kept;     /* in place of a socket */
    bool is_for_request; /* it leads to a proxy, and the request's first line and Host are sent */
    struct address ip;
    const char *rule; /* may be NULL */
    struct reason reason;
    struct arena texts; /* holds the rule and the reason's details */
};

/* `kept` is NULL, or the address of an idle connection that netd may let us use instead. */
void dial_start(struct dial *dial, struct connection *connection, struct wire *wire,
                const struct address *kept);
/* For plain HTTP, which a proxy may want as a request. */
void dial_start_for_request(struct dial *dial, struct connection *connection, struct wire *wire,
                            struct span method, struct span target);

/* Why it did not succeed. */
struct reason dial_reason(const struct dial *dial);

void dial_release(struct dial *dial);

/* For a dial that does not end in a socket. */
struct message dial_request(const struct connection *connection);
void dial_hang_up(struct uplink *uplink, struct waiter *waiter);
