/* All that gate and netd can say to each other. */
#pragma once

#include "ipc/event.h"
#include "policy/lookups.h"

/* What the gate finds when it starts. Every socket is non-blocking; those that face the sandbox
 * are transparent, and the three that it reads from take both address families. */
enum gate_fd {
    GATE_FD_CHANNEL = 3,
    GATE_FD_USER_NAMESPACE, /* the gate enters both by itself, then closes them */
    GATE_FD_NET_NAMESPACE,
    GATE_FD_TCP,         /* listening; DNS over TCP comes here too */
    GATE_FD_DNS,         /* UDP on port 53 */
    GATE_FD_UDP,         /* all other UDP */
    GATE_FD_UDP_REPLY_4, /* raw UDP sockets that receive nothing: replies need any source port */
    GATE_FD_UDP_REPLY_6,
    GATE_FD_ROOTS,   /* a memfd: in PEM, the certificates that origins are verified against */
    GATE_FD_BUDGETS, /* a memfd of GATE_BUDGETS_SIZE, at first zeros, that outlasts a gate */
    GATE_FD_LOGINS,  /* to the supervisor, if there are logins; see vault/logins/protocol.h */
    GATE_FD_COUNT,
};

/* The gate's one argument where it runs in the sandbox's own namespace. It then gets no namespaces
 * or raw sockets, and its listeners are redirected to. Only netd can find out where a datagram was
 * going, so GATE_FD_UDP leads to netd, and each datagram on it starts with its flow's ends. */
#define GATE_SHARES_NAMESPACE "--shared"

struct flow_ends {
    struct endpoint client;
    struct endpoint server; /* as the client knows it */
};

enum {
    GATE_DRAIN_MAX_S = 60,
    GATE_BUDGETS_SIZE = 1 << 20,
    DIAL_REQUEST_LINE_MAX = 16 << 10,
};

enum message_type {
    /* Up, from the gate. */
    MESSAGE_RESOLVE = 1,
    MESSAGE_DIAL,
    MESSAGE_HANG_UP,    /* the gate has no more use for a dial or a UDP flow */
    MESSAGE_RECORD,     /* with an id, netd answers DONE once the record is written */
    MESSAGE_REFRESH,    /* a lease is due. netd sends a new LEASE if it can, then REFRESHED. */
    MESSAGE_TLS_ADVICE, /* for the user: opening a host's TLS did not work */
    /* Both ways. */
    MESSAGE_DATAGRAM,
    MESSAGE_DONE,
    /* Down, from netd. A new gate gets SETUP, each LEASE and STAND_IN, then POLICY. */
    MESSAGE_SETUP,
    MESSAGE_LEASE,    /* replaces the one of that name; with an id, it is answered with DONE */
    MESSAGE_STAND_IN, /* always before the RESOLVED that first gives it out */
    MESSAGE_POLICY,   /* answered with DONE once in force; the first one starts the gate's work */
    MESSAGE_REFRESHED,
    MESSAGE_RESOLVED,
    MESSAGE_DIALED, /* for TCP, an OUTCOME_OK comes with the socket, unless the kept one will do */
    MESSAGE_STOP,   /* answered with DONE once every connection is closed and recorded */
    /* Up, once a second while a STOP waits for origins. */
    MESSAGE_DRAINING,
};

enum request_outcome {
    OUTCOME_DENIED, /* by policy or screening */
    OUTCOME_OK,
    OUTCOME_NO_SUCH_NAME,
    OUTCOME_FAILED, /* upstream trouble */
    OUTCOME_LIMITED,
};

struct tls_advice {
    struct destination destination;
    struct reason reason;
};

/* Strings and spans are borrowed. Decoded strings are never NULL. */
struct message {
    enum message_type type;
    /* Joins an answer to its request, and datagrams and HANG_UP to their DIAL. */
    uint32_t id;
    union {
        /* netd writes the `dns` record, whatever the outcome, before it answers. */
        struct {
            const char *name;
            uint16_t type; /* one that lookup_type_text() knows */
            bool over_tcp;
        } resolve;
        struct {
            enum request_outcome outcome;
            bool has_ipv4; /* among the addresses that passed screening */
            bool has_ipv6;
            struct span
                records; /* of another type: each one's data, after its length in two bytes */
        } resolved;
        /* netd writes the `connect` record, whatever the outcome, before it dials. */
        struct {
            uint64_t conn;
            struct destination destination;
            bool inspected;
            /* The gate has an idle connection to `kept`. netd dials only if it would not go there.
             */
            bool has_kept;
            struct address kept;
            /* In plain HTTP, the method and target of the request that it is for; or empty. */
            struct span request_line;
        } dial;
        struct {
            enum request_outcome outcome;
            struct address ip; /* unset where only a proxy knows it */
            const char *rule;
            struct reason reason; /* the sandbox may read it, so it names no real address */
            /* The socket leads to a proxy, and netd has begun that one request on it. */
            bool is_for_request;
        } dialed;
        struct audit_event record;
        struct tls_advice tls_advice;
        struct span datagram;
        struct {
            uint64_t first_conn;
            struct prefix stand_ins[2];
            struct span authority;
            const char *search_list;
        } setup;
        struct {
            const char *name;
            const char *placeholder;
            struct span forms; /* of its value, as vault/forms.h lists them */
            bool revoked;
            uint64_t expires_ms; /* by clock_ms(); 0 for never */
            uint64_t due_ms;     /* likewise */
            struct span loans;
        } lease;
        const char *refresh;   /* the secret's name */
        const char *refreshed; /* why it has no valid value; empty if it has */
        struct {
            const char *name;
            uint32_t index;
        } stand_in;
        struct span policy;
        /* Of a STOP: the command succeeded, so wait for what it sent, up to GATE_DRAIN_MAX_S. */
        bool waits_for_uploads;
    };
};

void message_encode(const struct message *message, struct buffer *out);
MUST_USE struct result message_decode(struct span bytes, struct message *message);
