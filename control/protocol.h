/* The control protocol, by which the CLI, the daemon and other programs steer a sandbox.
 *
 * Transport. Each supervisor listens on a Unix stream socket (see directory.h), and admits only its
 * own user and root. A message is one JSON object on one line. Bytes that need not be UTF-8, such
 * as paths, arguments and secrets, travel in Base64. messages.c has every key.
 *
 * A connection carries one call:
 *
 *     client                               supervisor
 *     request, with descriptors  ------->
 *                                <-------  events    only for exec and copy, in any order
 *     inputs                     ------->
 *                                <-------  reply, or error; then the connection is closed
 *
 * A request names its kind under "command". An error has "error", a text for the user, and "code",
 * a word from base/error.h. "cause_at" is where the text goes on after a place in a file.
 * A client that closes the connection cancels its exec or copy.
 * The supervisor may also hand a connection to a child of its own. That one stays open, and carries
 * one call after another.
 *
 * Versions. The request and the reply each state "version"; if it is missing, it is 1. A sandbox
 * may be older or newer than its client, because it survives an upgrade. So both ends ignore keys,
 * events and inputs that they do not know, and read a missing key as zero. Adding those, or a
 * request, needs no new version. An unknown request or another version is refused with the code
 * "unsupported_version". A key that must not be ignored needs a new request.
 *
 * To add a request: give it a kind and its structs here, and a row in messages.c. Its handler is
 * a file in supervisor/requests/, with a line in handlers.h and a row in table.c there.
 *
 * In all structs, a list of strings ends in NULL, and a NULL list is empty. */
#pragma once

#include "base/handover.h"
#include "base/texts.h"
#include "control/controller.h"
#include "control/status.h"

enum {
    CONTROL_VERSION = 1,
    CONTROL_MESSAGE_MAX = 256 << 10,      /* bytes in one line */
    CONTROL_CHILD_MESSAGE_MAX = 32 << 20, /* the same from a child of the supervisor */
    CONTROL_STREAM_COUNT = 3,             /* standard input, output and error */
};

/* The text of ERROR_STALE_REVISION, for the revision that is in force. */
#define CONTROL_STALE_POLICY "the policy is at revision %u; read it again, and repeat the change"

/* Each comment names the members of control_request and of control_reply that the kind uses. */
enum control_request_kind {
    CONTROL_LAUNCH,         /* launch; only a new supervisor takes it, see launch.h */
    CONTROL_STATUS,         /* -> status */
    CONTROL_STOP,           /* sends notices, and replies once the sandbox has ended */
    CONTROL_RELOAD,         /* -> reloaded */
    CONTROL_GET_POLICY,     /* -> policy */
    CONTROL_REPLACE_POLICY, /* policy -> policy */
    CONTROL_SET_SECRET,     /* secret */
    CONTROL_REVOKE_SECRET,  /* secret */
    CONTROL_RENEW_SECRET,   /* secret */
    CONTROL_EXEC,           /* exec and streams -> exit */
    CONTROL_EXEC_AS,        /* the same, if it has `env`, `workdir` or `user` */
    CONTROL_COPY,           /* copy and streams -> exit */
    CONTROL_LIST_REFUSALS,  /* -> refusals */
    CONTROL_ALLOW,          /* allow -> allowed */
    CONTROL_ADD_SECRET,     /* secret, whose name may end in @HOST -> added_secret */
    CONTROL_ADD_PORTS,      /* ports; all or none */
    CONTROL_REMOVE_PORTS,   /* ports */
    CONTROL_HEALTH,         /* fails unless the sandbox has started and its gate is serving */
    CONTROL_NEW_LOGINS,     /* -> logins */
    CONTROL_CONFIRM_LOGIN,  /* login */
    /* Only from the sandbox's controller; see controller.h. */
    CONTROL_GET_SETUP, /* -> setup */
    CONTROL_CONFIGURE, /* configuration and streams -> configured */
    CONTROL_START,
    CONTROL_SET_OVERLAY, /* overlay; replies once the gate has it */
    CONTROL_ABORT,       /* abort */
    CONTROL_REQUEST_KIND_COUNT,
};

/* What to gate in place of a microVM: one of `netns` and `tap`. As the options of `keyweir attach`.
 */
struct control_launch_attachment {
    const char *netns;
    const char *tap;
    const char *owner;
    const char *address;
};

/* All but `id` and `file` may be NULL. */
struct control_launch {
    const char *id;
    const char *file;                                   /* the Sandboxfile, which has one sandbox */
    const char *config;                                 /* the host's configuration */
    const char *tenant;                                 /* whose grants limit the sandbox */
    const char *const *labels;                          /* each KEY=VALUE */
    const char *engine;                                 /* "kvm" or "qemu" */
    const char *disk;                                   /* the name of a kept disk */
    const struct control_launch_attachment *attachment; /* NULL for a microVM */
};

/* The Sandboxfile of a sandbox that the daemon started. */
struct control_policy {
    uint32_t revision; /* in a request, the one that is to be replaced */
    struct span content;
};

struct control_secret_change {
    const char *name;
    struct span value; /* only for CONTROL_ADD_SECRET and CONTROL_SET_SECRET */
};

struct control_allow {
    const char *const *rules; /* each as --allow takes it */
    bool saves;               /* in the Sandboxfile too */
};

struct control_port_change {
    const char *const *entries; /* each as under a Sandboxfile's `ports` */
};

/* A login that the sandbox has made, and that the user has not confirmed. */
struct control_login {
    const char *name;
    const char *account;
    const char *question; /* for the user; it follows "to" */
};

struct control_logins {
    const struct control_login *items;
    size_t count;
};

struct control_terminal_size {
    uint16_t rows;
    uint16_t columns;
};

struct control_exec {
    const char *const *argv;
    const char *const *secrets; /* each NAME[@HOST] that is lent to this command alone */
    const char *const *values;  /* for each secret, the client's value, or "" if it has none */
    bool is_terminal[CONTROL_STREAM_COUNT];
    bool merges_errors; /* standard error goes to standard output, which keeps the two in order */
    struct control_terminal_size size;
    bool has_job_control; /* the client wants CONTROL_EVENT_STOPPED */
    /* These need CONTROL_EXEC_AS, since an older sandbox would ignore them. Each may be NULL. */
    const char *const *env; /* each NAME=value */
    const char *workdir;
    const char *user;
};

/* The copy stream is the job's input or output. The guest's messages are its standard error. */
struct control_copy {
    bool is_inward;
    const char *guest_path;
    const char *name;      /* of what is copied; "" for the bare content of one file */
    const char *host_path; /* only for the audit log */
};

struct control_request {
    enum control_request_kind kind;
    struct descriptors streams; /* the client keeps its own copies */
    union {
        struct control_policy policy;
        struct control_launch launch;
        struct control_secret_change secret;
        struct control_allow allow;
        struct control_port_change ports;
        struct control_login login;
        struct control_exec exec;
        struct control_copy copy;
        struct control_configuration configuration;
        struct control_overlay overlay;
        struct control_abort abort;
    };
};

struct control_reloaded {
    const char *warning; /* or NULL */
};

struct control_refusal {
    const char *text;   /* what was refused, and why */
    const char *advice; /* such as the command that lifts it; or NULL */
};

/* The latest distinct refusals that no rule has lifted since, the oldest first. */
struct control_refusals {
    const struct control_refusal *items;
    size_t count;
};

struct control_allowed {
    const char *message;     /* for the user, or NULL */
    bool has_failed_to_save; /* the rules are in force all the same, and `message` says why */
};

struct control_added_secret {
    const char *placeholder;
    bool takes_exec;  /* the sandbox runs later commands, and those get the placeholder */
    bool is_unmasked; /* in some of the command's output */
};

/* Why the guest's side of a copy failed. */
enum control_copy_failure {
    CONTROL_COPY_OTHER, /* or it did not fail */
    CONTROL_COPY_NO_SUCH_FILE,
    CONTROL_COPY_IS_A_FOLDER,
};

struct control_exit {
    uint32_t status; /* as a shell would report it */
    bool was_killed; /* the status is that of a signal */
    enum control_copy_failure copy_failure;
};

union control_reply {
    struct control_status status;
    struct control_reloaded reloaded;
    struct control_refusals refusals;
    struct control_allowed allowed;
    struct control_added_secret added_secret;
    struct control_policy policy;
    struct control_logins logins;
    struct control_exit exit;
    struct control_setup setup;
    struct control_configured configured;
};

/* What the supervisor says before its reply. */
enum control_event_kind {
    CONTROL_EVENT_NOTICE,      /* notice: a text for the user */
    CONTROL_EVENT_STOPPED,     /* a signal has stopped the command */
    CONTROL_EVENT_WANTS_KEYS,  /* the command has asked its terminal for single keys, or no echo */
    CONTROL_EVENT_RAW_MODE,    /* is_raw: of its terminal; told only around notices */
    CONTROL_EVENT_COPY_LIMITS, /* copy_limits: the first event of a copy */
    CONTROL_EVENT_KIND_COUNT,
};

struct control_copy_limits {
    uint64_t capacity;           /* the most bytes that the guest can hold */
    const char *const *writable; /* the host's folders in which the guest may have made links */
};

struct control_event {
    enum control_event_kind kind;
    union {
        const char *notice;
        bool is_raw;
        struct control_copy_limits copy_limits;
    };
};

/* What the client says after its request. */
enum control_input_kind {
    CONTROL_INPUT_SIGNAL,      /* signal: for the command */
    CONTROL_INPUT_RESIZE,      /* size: of its terminal */
    CONTROL_INPUT_COPY_TOTALS, /* copy_totals: a copy is not answered before these have come */
    CONTROL_INPUT_TIME_LIMIT,  /* time_limit_s: the client is about to kill the command for this */
    CONTROL_INPUT_KIND_COUNT,
};

/* For the audit log. The client handles the copied files, so only the client knows these. */
struct control_copy_totals {
    const char *sha256; /* in hexadecimal */
    uint64_t bytes;
    uint64_t files;
    const char *failure; /* or NULL */
};

struct control_input {
    enum control_input_kind kind;
    union {
        uint8_t signal;
        uint32_t time_limit_s;
        struct control_terminal_size size;
        struct control_copy_totals copy_totals;
    };
};
