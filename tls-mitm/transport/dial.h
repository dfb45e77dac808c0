/* Asks netd for a socket to a connection's destination. The gate cannot connect by itself. */
#pragma once

#include "base/arena.h"
#include "tls-mitm/transport/connection.h"

/* A zeroed dial has not started. When netd answers, the connection is advanced. */
struct dial {
    struct connection *connection;
    struct waiter waiter;
    struct wire *wire; /* opened on the socket that netd passes */
    bool offers_pooled;
    bool answered;
    enum request_outcome outcome;
    bool uses_pooled; /* netd agreed to the pooled connection, and passed no socket */
    /* The socket leads to an upstream proxy, and netd has sent the request line and Host. */
    bool is_for_request;
    struct address ip;
    const char *rule; /* may be NULL */
    struct reason reason;
    struct arena texts; /* holds the rule and the reason's details */
};

/* `pooled` is NULL, or the address of an idle connection that netd may let the gate use instead. */
void dial_start(struct dial *dial, struct connection *connection, struct wire *wire,
                const struct address *pooled);
/* Dials for plain HTTP, which an upstream proxy may want as a request and not as a tunnel. */
void dial_start_for_request(struct dial *dial, struct connection *connection, struct wire *wire,
                            struct span method, struct span target);

/* Returns why the dial failed. */
struct reason dial_reason(const struct dial *dial);

void dial_release(struct dial *dial);

/* These two are for a UDP flow, whose dial gives no socket. */
struct message dial_request(const struct connection *connection);
void dial_hang_up(struct uplink *uplink, struct waiter *waiter);
