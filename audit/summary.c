/* Describes each denial, and groups those that read alike. */
#include "audit/summary.h"

#include "audit/findings.h"
#include "base/arena.h"
#include "base/nvlist.h"
#include "base/redaction.h"
#include "base/text.h"
#include "policy/lookups.h"
#include "policy/ranges.h"

enum {
    DENIALS_MAX = 20,
    REPORTED_MAX = 1024,
    SHOWN_PATH_MAX = 120
};

static void add_destination(struct buffer *out, const struct audit_event *event, bool with_port)
{
    bool brackets = !event->host && with_port && !address_is_ipv4(event->ip);

    buffer_add(out, brackets ? SPAN("[") : SPAN(""));
    if (event->host)
        text_as_ascii(out, span_of(event->host));
    else if (!address_is_unset(event->ip))
        buffer_printf(out, "%s", address_text(event->ip).text);
    buffer_add(out, brackets ? SPAN("]") : SPAN(""));
    if (with_port)
        buffer_printf(out, ":%u", event->port);
}

static void describe(struct buffer *out, const struct audit_event *event)
{
    if (event->verdict == VERDICT_OBSERVE)
        buffer_printf(out, "(only observed) ");
    if (event->method) {
        text_as_ascii(out, span_first(span_of(event->method), SHOWN_PATH_MAX));
        buffer_printf(out, " ");
    } else if (event->kind == EVENT_DNS) {
        buffer_printf(out, "lookup of ");
    } else if (event->proto) {
        text_as_ascii(out, span_of(event->proto));
        buffer_printf(out, " to ");
    }
    add_destination(out, event, event->port && !event->method);
    text_as_ascii(out, span_first(span_of(event->path), SHOWN_PATH_MAX));
    buffer_printf(out, ": ");
    text_as_ascii(out, span_of(reason_text(event->reason).text));
    if (event->rule) {
        buffer_printf(out, " (");
        text_as_ascii(out, span_of(event->rule));
        buffer_printf(out, ")");
    }
}

/* Not worth a line while the sandbox runs. The TLS failures get advice of their own. */
static bool is_noise(const struct audit_event *event)
{
    static const bool reasons[REASON_COUNT] = {
        [REASON_QUIC] = true,
        [REASON_NOT_A_QUERY] = true,
        [REASON_NOT_A_HOST_NAME] = true,
        [REASON_RESERVED_ADDRESS] = true,
        [REASON_FILTER_CLOSED] = true,
        [REASON_STRAY_PACKET] = true,
        [REASON_PACKETS_UNREPORTED] = true,
        [REASON_CLOSED_UNUSED] = true,
        [REASON_SANDBOX_ENDED] = true,
        [REASON_CLIENT_HANDSHAKE_FAILED] = true,
        [REASON_CERTIFICATE_REJECTED] = true,
    };
    bool is_multicast = !event->host && address_reach(event->ip) == REACH_NOWHERE;

    return reasons[event->reason.code] || event->direction ||
           (event->kind == EVENT_PACKET && is_multicast) ||
           (event->kind == EVENT_DNS && span_ends_with(span_of(event->host), SPAN(".arpa")) &&
            !span_ends_with(span_of(event->host), SPAN(".home.arpa")));
}

static void fill_in(struct refusal *refusal, const struct audit_event *event, struct span text)
{
    struct span path = span_of(event->path);
    bool is_lookup = event->kind == EVENT_DNS;

    memset(refusal, 0, sizeof *refusal); /* its padding is sent too */
    refusal->reason = event->reason.code;
    refusal->traits =
        (is_lookup ? REFUSAL_IS_LOOKUP : 0) | (event->method ? REFUSAL_IS_REQUEST : 0) |
        (!is_lookup && span_is(span_of(event->proto), "udp") ? REFUSAL_IS_UDP : 0) |
        (event->inspected ? REFUSAL_IS_TLS : 0) | (is_noise(event) ? REFUSAL_IS_NOISE : 0) |
        (is_metadata_name(event->host) ? REFUSAL_IS_METADATA : 0);
    refusal->address = event->host ? (struct address){0} : event->ip;
    refusal->port = event->port;
    span_to_string(span_first(text, sizeof refusal->text - 1), refusal->text, sizeof refusal->text);
    span_to_string(span_of(event->host), refusal->name, sizeof refusal->name);
    span_to_string(span_of(event->method), refusal->method, sizeof refusal->method);
    span_to_string(span_split(&path, '?'), refusal->path, sizeof refusal->path);
    if (event->reason.code == REASON_NO_RULE_FOR_REF)
        span_to_string(span_of(event->reason.details[0]), refusal->git_ref,
                       sizeof refusal->git_ref);
}

static const char *masked(struct arena *arena, const char *text)
{
    char *copy = text ? arena_string(arena, span_of(text)) : NULL;

    if (copy)
        redact_in_place(copy);
    return copy;
}

bool summary_add(struct summary *summary, const struct audit_event *unmasked,
                 struct refusal *refusal)
{
    CLEANUP(arena_free) struct arena texts = {0};
    CLEANUP(buffer_free) struct buffer description = {0};
    struct audit_event shown = *unmasked;
    const struct audit_event *event = &shown;

    /* Secrets are masked first. Once a text is cut short or escaped, a secret in it could not be
     * found. */
    shown.host = masked(&texts, shown.host);
    shown.method = masked(&texts, shown.method);
    shown.path = masked(&texts, shown.path);
    for (size_t i = 0; i < REASON_DETAILS_MAX; i++)
        shown.reason.details[i] = masked(&texts, shown.reason.details[i]);
    /* A rule for the host also allows its SRV records, so the host is what is suggested. */
    if (shown.host && span_is(span_of(shown.qtype), "SRV"))
        shown.host = lookup_host_of(shown.host);
    describe(&description, event);
    fill_in(refusal, event, buffer_span(&description));

    struct span text = span_of(refusal->text);
    struct refusal *kept = table_get(&summary->denials, text);

    if (!kept && summary->denials.count < DENIALS_MAX && (kept = malloc(sizeof *kept))) {
        memcpy(kept, refusal, sizeof *kept);
        if (result_failed(table_put(&summary->denials, text, kept)))
            free(MOVE(kept));
    }
    ++*(kept ? &kept->count : &summary->left_out);
    return event->verdict == VERDICT_DENY && !(refusal->traits & REFUSAL_IS_NOISE) &&
           summary->reported.count < REPORTED_MAX && !table_get(&summary->reported, text) &&
           !result_failed(table_put(&summary->reported, text, summary));
}

void summary_add_finding(struct summary *summary, const struct audit_event *finding)
{
    if (finding->finding != FINDING_SECRET_EXPOSED || !finding->secret_count ||
        summary->exposed.count == DENIALS_MAX ||
        table_get(&summary->exposed, span_of(finding->secrets[0])))
        return;

    char *name = strdup(finding->secrets[0]);

    if (name && result_failed(table_put(&summary->exposed, span_of(name), name)))
        free(name);
}

static void encode_refusal(void *refusal, void *out)
{
    nv_add_bytes(out, "refusal", span_bytes(refusal, sizeof(struct refusal)));
}

static void encode_exposed(void *name, void *out)
{
    nv_add_text(out, "exposed", name);
}

void summary_encode(const struct summary *summary, struct buffer *out)
{
    table_each(&summary->denials, encode_refusal, out);
    nv_add_number(out, "left_out", summary->left_out);
    table_each(&summary->exposed, encode_exposed, out);
}

void summary_free(struct summary *summary)
{
    table_clear(&summary->denials, free);
    table_forget(&summary->reported);
    table_clear(&summary->exposed, free);
}
