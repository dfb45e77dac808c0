/* The wire form of a sandbox's status. Users see the same keys, in `keyweir ls --json`, in the line
 * that `keyweir attach` prints, and in the daemon's answers. */
#include "control/messages.h"

static const char *const state_words[] = {
    [CONTROL_STATE_UNKNOWN] = "unknown", [CONTROL_STATE_STARTING] = "starting",
    [CONTROL_STATE_RUNNING] = "running", [CONTROL_STATE_ENDING] = "ending",
    [CONTROL_STATE_PAUSED] = "paused",   NULL,
};

const char *const secret_state_words[] = {
    [CONTROL_SECRET_UNKNOWN] = "unknown", [CONTROL_SECRET_LIVE] = "live",
    [CONTROL_SECRET_REVOKED] = "revoked", [CONTROL_SECRET_LENT] = "lent",
    [CONTROL_SECRET_EXPIRED] = "expired", NULL,
};

static const struct layout pair_layout =
    LAYOUT(control_pair, {.key = "name", .type = LAYOUT_TEXT, .member = MEMBER(control_pair, name)},
           {.key = "value", .type = LAYOUT_TEXT, .member = MEMBER(control_pair, value)});

static const struct layout secret_layout = LAYOUT(
    control_secret, {.key = "name", .type = LAYOUT_TEXT, .member = MEMBER(control_secret, name)},
    {.key = "state",
     .type = LAYOUT_ENUM,
     .member = MEMBER(control_secret, state),
     .words = secret_state_words},
    {.key = "hosts", .type = LAYOUT_TEXTS, .member = MEMBER(control_secret, hosts)},
    {.key = "expires_in",
     .type = LAYOUT_NUMBER,
     .member = MEMBER(control_secret, expires_in_s),
     .omits_zero = true});

static const struct layout port_layout = LAYOUT(
    control_port, {.key = "address", .type = LAYOUT_TEXT, .member = MEMBER(control_port, address)},
    {.key = "host_port", .type = LAYOUT_NUMBER, .member = MEMBER(control_port, host_port)},
    {.key = "guest_port", .type = LAYOUT_NUMBER, .member = MEMBER(control_port, guest_port)});

const struct layout attachment_layout = LAYOUT(
    control_attachment,
    {.key = "id", .type = LAYOUT_TEXT, .member = MEMBER(control_attachment, id)},
    {.key = "address", .type = LAYOUT_TEXT, .member = MEMBER(control_attachment, address)},
    {.key = "gateway", .type = LAYOUT_TEXT, .member = MEMBER(control_attachment, gateway)},
    {.key = "address6", .type = LAYOUT_TEXT, .member = MEMBER(control_attachment, address6)},
    {.key = "gateway6", .type = LAYOUT_TEXT, .member = MEMBER(control_attachment, gateway6)},
    {.key = "netns", .type = LAYOUT_TEXT, .member = MEMBER(control_attachment, netns)},
    {.key = "tap", .type = LAYOUT_TEXT, .member = MEMBER(control_attachment, tap)},
    {.key = "namespace",
     .type = LAYOUT_NUMBER,
     .member = MEMBER(control_attachment, namespace),
     .omits_zero = true},
    {.key = "env",
     .type = LAYOUT_MAP,
     .member = MEMBER(control_attachment, env),
     .count = MEMBER(control_attachment, env_count),
     .of = &pair_layout},
    {.key = "ca_file", .type = LAYOUT_TEXT, .member = MEMBER(control_attachment, ca_file)},
    {.key = "env_file", .type = LAYOUT_TEXT, .member = MEMBER(control_attachment, env_file)},
    {.key = "resolv_conf", .type = LAYOUT_TEXT, .member = MEMBER(control_attachment, resolv_conf)},
    {.key = "start_file", .type = LAYOUT_TEXT, .member = MEMBER(control_attachment, start_file)});

static const struct layout verdict_count_layout = LAYOUT(
    control_verdict_count,
    {.key = "verdict", .type = LAYOUT_TEXT, .member = MEMBER(control_verdict_count, verdict)},
    {.key = "count", .type = LAYOUT_NUMBER, .member = MEMBER(control_verdict_count, count)});

static const struct layout event_count_layout =
    LAYOUT(control_event_count,
           {.key = "event", .type = LAYOUT_TEXT, .member = MEMBER(control_event_count, event)},
           {.key = "verdicts",
            .type = LAYOUT_MAP,
            .member = MEMBER(control_event_count, verdicts),
            .count = MEMBER(control_event_count, verdict_count),
            .of = &verdict_count_layout});

static const struct layout counts_layout = LAYOUT(
    control_counts,
    {.key = "events",
     .type = LAYOUT_MAP,
     .member = MEMBER(control_counts, events),
     .count = MEMBER(control_counts, event_count),
     .of = &event_count_layout},
    {.key = "sent", .type = LAYOUT_NUMBER, .member = MEMBER(control_counts, bytes_sent)},
    {.key = "received", .type = LAYOUT_NUMBER, .member = MEMBER(control_counts, bytes_received)});

const struct layout status_layout =
    LAYOUT(control_status, {.key = "id", .type = LAYOUT_TEXT, .member = MEMBER(control_status, id)},
           {.key = "sandbox", .type = LAYOUT_TEXT, .member = MEMBER(control_status, sandbox)},
           {.key = "state",
            .type = LAYOUT_ENUM,
            .member = MEMBER(control_status, state),
            .words = state_words},
           {.key = "link", .type = LAYOUT_TEXT, .member = MEMBER(control_status, mode)},
           {.key = "pid", .type = LAYOUT_NUMBER, .member = MEMBER(control_status, pid)},
           {.key = "started", .type = LAYOUT_TEXT, .member = MEMBER(control_status, started)},
           {.key = "file", .type = LAYOUT_TEXT, .member = MEMBER(control_status, file)},
           {.key = "image", .type = LAYOUT_TEXT, .member = MEMBER(control_status, image)},
           {.key = "audit", .type = LAYOUT_TEXT, .member = MEMBER(control_status, audit)},
           {.key = "labels",
            .type = LAYOUT_MAP,
            .member = MEMBER(control_status, labels),
            .count = MEMBER(control_status, label_count),
            .of = &pair_layout},
           {.key = "secrets",
            .type = LAYOUT_LIST,
            .member = MEMBER(control_status, secrets),
            .count = MEMBER(control_status, secret_count),
            .of = &secret_layout},
           {.key = "ports",
            .type = LAYOUT_LIST,
            .member = MEMBER(control_status, ports),
            .count = MEMBER(control_status, port_count),
            .of = &port_layout},
           {.key = "idle_timeout",
            .type = LAYOUT_NUMBER,
            .member = MEMBER(control_status, idle_timeout_s),
            .omits_zero = true},
           {.key = "attachment",
            .type = LAYOUT_STRUCT_PTR,
            .member = MEMBER(control_status, attachment),
            .of = &attachment_layout},
           {.key = "revision", .type = LAYOUT_NUMBER, .member = MEMBER(control_status, revision)},
           {.key = "counts",
            .type = LAYOUT_STRUCT,
            .member = MEMBER(control_status, counts),
            .of = &counts_layout});
