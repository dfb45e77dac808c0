/* One thing that happened, on its way to the audit log. Strings are borrowed. A field that does
 * not apply is NULL, empty, unset or zero. */
#pragma once

#include "policy/policy.h"

enum event_kind {
    EVENT_START = 1,
    EVENT_STOP,
    EVENT_DNS,
    EVENT_CONNECT,
    EVENT_CLOSE,
    EVENT_HTTP,
    EVENT_PACKET,
    EVENT_SECRET,
    EVENT_POLICY,
    EVENT_FINDING,
    EVENT_EXEC,
    EVENT_FILE,
    EVENT_LLM,
    EVENT_KIND_LIMIT
};

enum {
    EVENT_SECRETS_MAX = 16,
    EVENT_TOOLS_MAX = 32,
    EVENT_LLM_NAME_MAX = 128, /* of a model or a tool */
    EVENT_TEXT_MAX = 2048
};

/* What a finding is about. docs/audit.md explains each. */
enum finding_kind {
    FINDING_NONE,
    FINDING_SECRET_MISUSE,
    FINDING_SECRET_EXPOSED,
    FINDING_FOREIGN_CREDENTIAL,
    FINDING_REBINDING,
    FINDING_METADATA,
    FINDING_DNS_TUNNEL,
    FINDING_SCAN,
    FINDING_UNUSUAL_UPLOAD,
    FINDING_LIMIT_NAMES,
    FINDING_LIMIT_UPLOAD,
    FINDING_LIMIT_REQUESTS,
    FINDING_LIMIT_CONNECTIONS,
    FINDING_LIMIT_TOKENS,
    FINDING_LIMIT_MEMORY,
    FINDING_LIMIT_PROCESSES,
    FINDING_LIMIT_DISK,
    FINDING_LIMIT_TIMEOUT,
    FINDING_LIMIT_IDLE_TIMEOUT,
    FINDING_UPLOAD_CUT,
    FINDING_GATE_RESTART,
    FINDING_FILTER_REMOVED,
    FINDING_FLOOD,
    FINDING_KIND_LIMIT
};

enum severity {
    SEVERITY_NONE,
    SEVERITY_MEDIUM,
    SEVERITY_HIGH,
};

/* The fields of a command or a copy. */
struct event_task {
    const char *const *argv;
    const char *cwd;
    int exit; /* or -1 */
    bool is_guests_word;
    uint64_t count; /* of programs that the record stands for, or of files copied */
    const char *host_path;
    const char *sha256;
};

/* The fields of a call to a model. */
struct event_llm {
    const char *model;
    uint64_t input_tokens;
    uint64_t output_tokens;
    bool estimated;
    const char *tools[EVENT_TOOLS_MAX];
    size_t tool_count;
};

/* Not `struct event`, which is libevent's. */
struct audit_event {
    enum event_kind kind;
    uint64_t conn;
    bool has_verdict;
    enum verdict verdict;
    const char *rule;
    struct reason reason;
    const char *host;
    struct address ip;
    uint16_t port;
    const char *proto; /* "tcp", "udp", "icmp", ... */
    bool inspected;    /* applies to connect, close and http */
    const char *qtype;
    const struct address *answers; /* netd's alone: it does not cross the channel */
    size_t answer_count;
    const char *method;
    const char *path;
    uint16_t status;
    uint64_t sent; /* these three apply to close and http, also when zero */
    uint64_t received;
    uint64_t ms;
    const char *secrets[EVENT_SECRETS_MAX];
    size_t secret_count;
    enum finding_kind finding; /* the log's `kind` */
    enum severity severity;
    struct event_llm llm;
    /* These two are netd's alone. */
    const char *direction; /* "in" to the sandbox, or "out" */
    const struct event_task *task;
};

/* The log's `event`. */
const char *event_kind_text(enum event_kind kind);
/* The log's `kind` and `severity`. Each is NULL for NONE. */
const char *finding_kind_text(enum finding_kind kind);
const char *severity_text(enum severity severity);

/* An event about a destination, with host or ip, port and proto filled in. */
struct audit_event event_about(enum event_kind kind, const struct destination *destination);
void event_set_decision(struct audit_event *event, struct decision decision);

/* Details are cut at EVENT_TEXT_MAX. */
void reason_encode(struct reason reason, struct buffer *out);
/* Fails the cursor on an unknown code. Details point into the cursor's bytes. */
struct reason reason_decode(struct cursor *in);

/* Strings are cut at EVENT_TEXT_MAX. */
void event_encode(const struct audit_event *event, struct buffer *out);
/* Strings point into the cursor's bytes, and may hold any byte but NUL. Empty ones become NULL. */
void event_decode(struct cursor *in, struct audit_event *event);
