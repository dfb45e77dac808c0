/* One TCP connection or UDP flow from the sandbox, from its admission to its `close` record.
 * What is done with its bytes is up to its role, which changes as more becomes known. */
#pragma once

#include "policy/binding.h"
#include "tls-mitm/transport/proxy.h"
#include "tls-mitm/transport/wire.h"

enum {
    HANDSHAKE_TIMEOUT_MS = 30 * 1000,
    IDLE_TIMEOUT_MS = 60 * 60 * 1000, /* well above a model's thinking time */
};

struct connection;

/* Any but `release` may end the connection. All but `advance` may be NULL. */
struct role {
    /* Does whatever can be done now. */
    void (*advance)(struct connection *connection);
    /* Once a second. */
    void (*tick)(struct connection *connection);
    /* A new policy still allows the connection; it may not allow all that goes on in it. */
    void (*review)(struct connection *connection);
    /* It has bytes from the sandbox that are still on their way out. */
    bool (*is_delivering)(const struct connection *connection);
    /* Frees `state`. `reason` is why the connection ends, and may be REASON_NONE. */
    void (*release)(struct connection *connection, struct reason reason);
    /* Nothing has passed yet, so a new policy can still have its TLS opened. */
    bool awaits_hello;
};

struct connection {
    LIST_ENTRY(connection) link;
    struct proxy *proxy;
    uint64_t number;
    struct destination destination;
    char *claimed_name; /* in SNI: at a bare address, or short for a Service; or NULL */
    struct address ip;  /* the real address that was last dialled */
    struct decision decision;
    struct budget budget;
    const struct binding **bindings; /* see connection_bindings() */
    unsigned slots;                  /* how often it counts against the limit on connections */
    struct wire wire;                /* to the sandbox; a UDP flow uses only its counts */
    bool inspected;                  /* we have opened its TLS, so the origin's must be verified */
    bool established;                /* it gets a `close` record */
    bool has_advised;                /* see connection_advise() */
    uint64_t started_ms;
    uint64_t deadline_ms;
    const struct role *role;
    void *state;
};

/* NULL, after a record that says why, if policy or limits refuse it. */
struct connection *connection_admit(struct proxy *proxy, const struct destination *destination);

void connection_assume(struct connection *connection, const struct role *role, void *state);
/* For a wire's or a dial's callback. */
void connection_advance(void *connection);
/* It ends after this long, unless this is called again. */
void connection_allow_time(struct connection *connection, uint64_t ms);

/* The name that certificates and requests must have: the destination's, or the one claimed. */
struct host_text connection_host(const struct connection *connection);
/* The policy's bindings that cover its host, on whatever port; then NULL.
 * They last until the next review. NULL without memory. */
const struct binding *const *connection_bindings(struct connection *connection);
struct spender connection_spender(const struct connection *connection);
/* An event with this connection's number and destination. */
struct audit_event connection_event(const struct connection *connection, enum event_kind kind);

/* Tells the user why opening its TLS does not work, with the `passthrough` line that would. Only
 * the first call counts. */
void connection_advise(struct connection *connection, struct reason reason);

/* Each of these frees it. The first is an orderly end; `reason` may be REASON_NONE. */
void connection_close(struct connection *connection, struct reason reason);
/* With a reset, after trouble that is not the policy's doing. */
void connection_abort(struct connection *connection, struct reason reason);
/* With a reset, and recorded as denied. `rule` may be NULL. */
void connection_deny(struct connection *connection, const char *rule, struct reason reason);

/* Ends what has run out of time. Once a second. */
void connections_tick(struct proxy *proxy);
/* Once netd has caught up. */
void connections_resume(struct proxy *proxy);
/* Decides each anew under `proxy->policy`. The previous policy must still be there. */
void connections_review(struct proxy *proxy);
/* One that has bytes from the sandbox still on their way out, or NULL. */
struct connection *connections_delivering(const struct proxy *proxy);
void connections_end_all(struct proxy *proxy, struct reason reason);
