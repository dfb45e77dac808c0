/* What a sandbox reports about itself, in reply to CONTROL_STATUS. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum control_state {
    CONTROL_STATE_UNKNOWN, /* a state that only a newer release has */
    CONTROL_STATE_STARTING,
    CONTROL_STATE_RUNNING,
    CONTROL_STATE_ENDING,
    CONTROL_STATE_PAUSED,
};

enum control_secret_state {
    CONTROL_SECRET_UNKNOWN,
    CONTROL_SECRET_LIVE,
    CONTROL_SECRET_REVOKED,
    CONTROL_SECRET_LENT, /* only single commands have a value for it */
    CONTROL_SECRET_EXPIRED,
};

/* A label or a variable. */
struct control_pair {
    const char *name;
    const char *value;
};

struct control_secret {
    const char *name;
    enum control_secret_state state;
    const char *const *hosts;
    uint64_t expires_in_s; /* 0 if it has no ttl, or is not live */
};

/* A forwarded port. */
struct control_port {
    const char *address; /* the host's, without brackets */
    uint16_t host_port;
    uint16_t guest_port;
};

/* What another runner must know to start its sandbox behind the gate. Any string may be NULL. */
struct control_attachment {
    const char *id;
    const char *address;
    const char *gateway;
    const char *address6;
    const char *gateway6;
    const char *netns;
    const char *tap;
    uint64_t namespace; /* the cookie of a sidecar's network namespace, or 0 */
    const struct control_pair *env;
    size_t env_count;
    const char *ca_file;
    const char *env_file;
    const char *resolv_conf;
    const char *start_file;
};

struct control_verdict_count {
    const char *verdict; /* as in the audit log, or "none" */
    uint64_t count;
};

struct control_event_count {
    const char *event; /* as in the audit log */
    const struct control_verdict_count *verdicts;
    size_t verdict_count;
};

struct control_counts {
    const struct control_event_count *events;
    size_t event_count;
    uint64_t bytes_sent;
    uint64_t bytes_received;
};

struct control_status {
    const char *id;
    const char *sandbox; /* its name in the Sandboxfile */
    enum control_state state;
    const char *mode;
    uint32_t pid;        /* of the supervisor */
    const char *started; /* RFC 3339, in UTC */
    const char *file;    /* the Sandboxfile, or NULL */
    const char *image;   /* of a microVM, as it was written; or NULL */
    const char *audit;   /* the log, or NULL for standard output */
    const struct control_pair *labels;
    size_t label_count;
    const struct control_secret *secrets;
    size_t secret_count;
    const struct control_port *ports; /* NULL if the sandbox is too old to tell */
    size_t port_count;
    uint32_t idle_timeout_s;                     /* or 0 */
    const struct control_attachment *attachment; /* of `attach` or `sidecar`, once it is ready */
    uint32_t revision;                           /* of the policy */
    struct control_counts counts;
};
