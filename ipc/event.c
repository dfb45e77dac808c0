/* Names events, and encodes them for the channel. */
#include "ipc/event.h"

static const char *const kind_texts[] = {
    [EVENT_START] = "start",     [EVENT_STOP] = "stop",     [EVENT_DNS] = "dns",
    [EVENT_CONNECT] = "connect", [EVENT_CLOSE] = "close",   [EVENT_HTTP] = "http",
    [EVENT_PACKET] = "packet",   [EVENT_SECRET] = "secret", [EVENT_POLICY] = "policy",
    [EVENT_FINDING] = "finding", [EVENT_EXEC] = "exec",     [EVENT_FILE] = "file",
    [EVENT_LLM] = "llm",
};

static const char *const finding_texts[FINDING_KIND_LIMIT] = {
    [FINDING_SECRET_MISUSE] = "secret_misuse",
    [FINDING_SECRET_EXPOSED] = "secret_exposed",
    [FINDING_FOREIGN_CREDENTIAL] = "foreign_credential",
    [FINDING_REBINDING] = "rebinding",
    [FINDING_METADATA] = "metadata",
    [FINDING_DNS_TUNNEL] = "dns_tunnel",
    [FINDING_SCAN] = "scan",
    [FINDING_UNUSUAL_UPLOAD] = "unusual_upload",
    [FINDING_LIMIT_NAMES] = "limit_names",
    [FINDING_LIMIT_UPLOAD] = "limit_upload",
    [FINDING_LIMIT_REQUESTS] = "limit_requests",
    [FINDING_LIMIT_CONNECTIONS] = "limit_connections",
    [FINDING_LIMIT_TOKENS] = "limit_tokens",
    [FINDING_LIMIT_MEMORY] = "limit_memory",
    [FINDING_LIMIT_PROCESSES] = "limit_processes",
    [FINDING_LIMIT_DISK] = "limit_disk",
    [FINDING_LIMIT_TIMEOUT] = "limit_timeout",
    [FINDING_LIMIT_IDLE_TIMEOUT] = "limit_idle_timeout",
    [FINDING_UPLOAD_CUT] = "upload_cut",
    [FINDING_GATE_RESTART] = "gate_restart",
    [FINDING_FILTER_REMOVED] = "filter_removed",
    [FINDING_FLOOD] = "flood",
};

const char *finding_kind_text(enum finding_kind kind)
{
    return finding_texts[kind];
}

const char *severity_text(enum severity severity)
{
    static const char *const texts[] = {[SEVERITY_MEDIUM] = "medium", [SEVERITY_HIGH] = "high"};

    return texts[severity];
}

const char *event_kind_text(enum event_kind kind)
{
    return kind_texts[kind];
}

struct audit_event event_about(enum event_kind kind, const struct destination *destination)
{
    return (struct audit_event){
        .kind = kind,
        .host = destination->name[0] ? destination->name : NULL,
        .ip = destination->address,
        .port = destination->port,
        .proto = destination->udp ? "udp" : "tcp",
    };
}

void event_set_decision(struct audit_event *event, struct decision decision)
{
    event->has_verdict = true;
    event->verdict = decision.verdict;
    event->rule = rule_text(decision.rule);
    event->reason = decision.reason;
}

static void add_text(struct buffer *out, const char *text)
{
    buffer_add(out, span_first(span_of(text), EVENT_TEXT_MAX));
    buffer_add_number(out, 0, 1);
}

static const char *take_text(struct cursor *in)
{
    const char *text = cursor_string(in);

    if (strlen(text) > EVENT_TEXT_MAX)
        cursor_fail(in);
    return *text ? text : NULL;
}

/* A number of `size` bytes that must be below `limit`. */
static unsigned take_enum(struct cursor *in, size_t size, unsigned limit)
{
    unsigned number = size == 1 ? cursor_u8(in) : cursor_u16(in);

    if (number < limit)
        return number;
    cursor_fail(in);
    return 0;
}

void reason_encode(struct reason reason, struct buffer *out)
{
    buffer_add_number(out, reason.code, 2);
    for (size_t i = 0; i < REASON_DETAILS_MAX; i++)
        add_text(out, reason.details[i]);
}

struct reason reason_decode(struct cursor *in)
{
    struct reason reason = {.code = take_enum(in, 2, REASON_COUNT)};

    for (size_t i = 0; i < REASON_DETAILS_MAX; i++)
        reason.details[i] = take_text(in);
    return reason;
}

static void add_llm(struct buffer *out, const struct event_llm *llm)
{
    add_text(out, llm->model);
    buffer_add_number(out, llm->input_tokens, 8);
    buffer_add_number(out, llm->output_tokens, 8);
    buffer_add_number(out, llm->estimated, 1);
    for (size_t i = 0; i < llm->tool_count; i++)
        add_text(out, llm->tools[i]);
    add_text(out, NULL);
}

static const char *take_llm_name(struct cursor *in)
{
    const char *name = take_text(in);

    if (span_of(name).len > EVENT_LLM_NAME_MAX)
        cursor_fail(in);
    return name;
}

static void take_llm(struct cursor *in, struct event_llm *llm)
{
    llm->model = take_llm_name(in);
    llm->input_tokens = cursor_u64(in);
    llm->output_tokens = cursor_u64(in);
    llm->estimated = cursor_u8(in);
    for (const char *name; !in->failed && (name = take_llm_name(in));) {
        if (llm->tool_count < EVENT_TOOLS_MAX)
            llm->tools[llm->tool_count++] = name;
        else
            cursor_fail(in);
    }
}

void event_encode(const struct audit_event *event, struct buffer *out)
{
    buffer_add_number(out, event->kind, 1);
    buffer_add_number(out, event->conn, 8);
    buffer_add_number(out, event->has_verdict, 1);
    buffer_add_number(out, event->verdict, 1);
    add_text(out, event->rule);
    reason_encode(event->reason, out);
    add_text(out, event->host);
    buffer_add(out, span_bytes(&event->ip, sizeof event->ip));
    buffer_add_number(out, event->port, 2);
    add_text(out, event->proto);
    buffer_add_number(out, event->inspected, 1);
    add_text(out, event->qtype);
    add_text(out, event->method);
    add_text(out, event->path);
    buffer_add_number(out, event->status, 2);
    buffer_add_number(out, event->sent, 8);
    buffer_add_number(out, event->received, 8);
    buffer_add_number(out, event->ms, 8);
    buffer_add_number(out, event->finding, 1);
    buffer_add_number(out, event->severity, 1);
    if (event->kind == EVENT_LLM)
        add_llm(out, &event->llm);
    buffer_add_number(out, event->secret_count, 1);
    for (size_t i = 0; i < event->secret_count; i++)
        add_text(out, event->secrets[i]);
}

void event_decode(struct cursor *in, struct audit_event *event)
{
    *event = (struct audit_event){.kind = cursor_u8(in)};
    event->conn = cursor_u64(in);
    event->has_verdict = cursor_u8(in);
    event->verdict = cursor_u8(in);
    event->rule = take_text(in);
    event->reason = reason_decode(in);
    event->host = take_text(in);
    cursor_copy(in, &event->ip, sizeof event->ip);
    event->port = cursor_u16(in);
    event->proto = take_text(in);
    event->inspected = cursor_u8(in);
    event->qtype = take_text(in);
    event->method = take_text(in);
    event->path = take_text(in);
    event->status = cursor_u16(in);
    event->sent = cursor_u64(in);
    event->received = cursor_u64(in);
    event->ms = cursor_u64(in);
    event->finding = take_enum(in, 1, FINDING_KIND_LIMIT);
    event->severity = take_enum(in, 1, SEVERITY_HIGH + 1);
    if (event->kind == EVENT_LLM)
        take_llm(in, &event->llm);

    size_t secret_count = cursor_u8(in);

    if (event->kind < EVENT_START || event->kind >= COUNT_OF(kind_texts) ||
        event->verdict > VERDICT_OBSERVE || secret_count > EVENT_SECRETS_MAX)
        cursor_fail(in);
    while (!in->failed && event->secret_count < secret_count) {
        const char *name = take_text(in);

        if (name)
            event->secrets[event->secret_count++] = name;
        else
            cursor_fail(in);
    }
}
