/* Asks netd for the way to a connection's destination. */
#pragma once

#include "tls-mitm/connection.h"

/* A zeroed dial has not begun. When it is answered, the connection is advanced. */
struct dial {
    struct connection *connection;
    struct waiter waiter;
    struct wire *wire; /* is opened on the socket */
    bool answered;
    enum outcome outcome;
    char *rule;
    char *reason; /* both may be NULL */
};

void dial_start(struct dial *dial, struct connection *connection, struct wire *wire);

/* Why it did not succeed. */
const char *dial_reason(const struct dial *dial);

void dial_release(struct dial *dial);

/* For a dial that does not end in a socket. */
struct message dial_request(const struct connection *connection);
void dial_hang_up(struct uplink *uplink, struct waiter *waiter);
