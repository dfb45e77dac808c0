/* One TCP connection or UDP flow from the sandbox, from its admission to its `close` record. */
#pragma once

#include "policy/binding.h"
#include "tls-mitm/transport/proxy.h"
#include "tls-mitm/transport/wire.h"

enum {
    HANDSHAKE_TIMEOUT_MS = 30 * 1000,
    IDLE_TIMEOUT_MS = 60 * 60 * 1000, /* well above a model's thinking time */
};

struct connection;

/* A role handles a connection's bytes: it awaits a ClientHello, relays TCP or UDP, or speaks HTTP.
 * A connection changes its role as more becomes known about it.
 *
 * Every hook but `release` may end the connection. Only `advance` and `release` are required. */
struct connection_role {
    /* Does all the work that is possible without waiting. */
    void (*advance)(struct connection *connection);
    /* Called once a second. */
    void (*tick)(struct connection *connection);
    /* Called when a new policy still allows the connection, to check the requests inside it
     * again. */
    void (*review)(struct connection *connection);
    /* Returns whether bytes from the sandbox have yet to reach the origin. */
    bool (*is_delivering)(const struct connection *connection);
    /* Frees `state`. `reason` is why the connection ends, and may be REASON_NONE. */
    void (*release)(struct connection *connection, struct reason reason);
    /* No byte has passed yet, so a new policy can still have the connection intercepted. */
    bool awaits_hello;
};

struct connection {
    LIST_ENTRY(connection) link;
    struct proxy *proxy;
    uint64_t number;
    struct destination destination;
    /* The name in SNI at a bare address, or a Kubernetes Service's short name; or NULL. */
    char *claimed_name;
    struct address ip; /* the real address that was last dialled */
    struct decision decision;
    struct budget budget;
    const struct binding **bindings; /* see connection_bindings() */
    unsigned slots;                  /* how many times it counts against the connection limit */
    struct wire wire;                /* to the sandbox; a UDP flow uses only the byte counts */
    bool inspected;                  /* its TLS is intercepted, so the origin's must be verified */
    bool established;                /* it has reached an origin, or its HTTP session has begun */
    bool has_advised;                /* see connection_advise() */
    uint64_t started_ms;
    uint64_t deadline_ms;
    const struct connection_role *role;
    void *state;
};

/* Returns NULL, after recording the reason, if the policy or a limit refuses the connection. */
struct connection *connection_admit(struct proxy *proxy, const struct destination *destination);

void connection_set_role(struct connection *connection, const struct connection_role *role,
                         void *state);
/* Calls the role's `advance`. It has the type of a wire's callback. */
void connection_advance(void *connection);
/* The connection ends after `ms`, unless this function is called again. */
void connection_set_timeout(struct connection *connection, uint64_t ms);

/* The host that certificates and requests must name: the claimed name, or else the destination. */
struct host_text connection_host(const struct connection *connection);
/* Returns the bindings that cover the connection's host on any port, as a list that ends in NULL.
 * The list is valid until the next connections_review(). Returns NULL if memory runs out. */
const struct binding *const *connection_bindings(struct connection *connection);
struct spender connection_spender(const struct connection *connection);
/* An event with this connection's number and destination. */
struct audit_event connection_event(const struct connection *connection, enum event_kind kind);

/* Tells the user why interception fails for this connection, and which `passthrough` line would
 * help. Only the first call for a connection has an effect. */
void connection_advise(struct connection *connection, struct reason reason);

/* Each of the next four functions frees the connection. This one closes it in good order. `reason`
 * may be REASON_NONE. */
void connection_close(struct connection *connection, struct reason reason);
/* For a client that hung up before it sent anything. The connection was never established, and
 * gets a `close` record so that it still appears in the log. */
void connection_close_unused(struct connection *connection);
/* Resets the connection after a failure that is not a denial. */
void connection_abort(struct connection *connection, struct reason reason);
/* Resets the connection and records it as denied. `rule` may be NULL. */
void connection_deny(struct connection *connection, const char *rule, struct reason reason);

/* Ends the connections that have timed out. Call it once a second. */
void connections_tick(struct proxy *proxy);
/* Advances every connection. Call it when the channel to netd is no longer congested. */
void connections_resume(struct proxy *proxy);
/* Decides each connection again under `proxy->policy`. The previous policy must not be freed
 * yet. */
void connections_review(struct proxy *proxy);
/* Returns a connection with bytes from the sandbox that have yet to reach the origin, or NULL. */
struct connection *connections_delivering(const struct proxy *proxy);
void connections_end_all(struct proxy *proxy, struct reason reason);
