/* Groups the denials of a run, and finds a rule that would allow each. */
#include "audit/summary.h"

#include <stdio.h>

#include "base/arena.h"
#include "base/redaction.h"
#include "base/text.h"
#include "policy/lookups.h"
#include "policy/rule.h"

enum {
    DENIALS_MAX = 20,
    SHOWN_PATH_MAX = 120
};

struct denial {
    uint64_t count;
    struct buffer description;
    struct buffer rule; /* that would allow it; empty if there is none */
};

static void denial_free(void *value)
{
    struct denial *denial = value;

    buffer_free(&denial->description);
    buffer_free(&denial->rule);
    free(denial);
}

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

/* The sandbox chose these bytes. Only plain ones may go into a line that the user will paste. */
static bool is_safe_to_paste(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] <= ' ' || text.data[i] > '~' || strchr("\"'\\*,[]{}#`$", text.data[i]))
            return false;
    return text.len && text.len <= NAME_MAX_LEN;
}

static void add_allowing_rule(struct buffer *out, const struct audit_event *event)
{
    struct span path = span_of(event->path);
    bool udp = span_is(span_of(event->proto), "udp") && event->kind != EVENT_DNS;
    bool needs_port = udp || (event->port && event->port != PORT_HTTPS && event->port != PORT_HTTP);

    path = span_split(&path, '?');
    if (event->host && !is_safe_to_paste(span_of(event->host)))
        return;
    if (event->reason.code == REASON_PRIVATE_NAME) {
        buffer_printf(out, "{host: \"%s", udp ? "udp://" : "");
        add_destination(out, event, needs_port);
        buffer_printf(out, "\", private: true}");
    } else if (!reason_is_missing_rule(event->reason.code) || (udp && event->port == PORT_HTTPS)) {
        return;
    } else if (!event->method) {
        buffer_printf(out, "\"%s", udp ? "udp://" : "");
        add_destination(out, event, needs_port);
        buffer_printf(out, "\"");
    } else if (is_safe_to_paste(span_of(event->method)) && is_safe_to_paste(path)) {
        buffer_printf(out, "{host: \"%s://", event->inspected ? "https" : "http");
        add_destination(out, event, true);
        buffer_printf(out, "\", methods: [%s], paths: [\"%.*s\"]}", event->method,
                      SPAN_FORMAT(path));
    }
}

static const char *masked(struct arena *arena, const char *text)
{
    char *copy = text ? arena_string(arena, span_of(text)) : NULL;

    if (copy)
        redact_in_place(copy);
    return copy;
}

void summary_add(struct summary *summary, const struct audit_event *unmasked)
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

    struct denial *denial = table_get(&summary->denials, buffer_span(&description));

    if (!denial && summary->denials.count < DENIALS_MAX && (denial = calloc(1, sizeof *denial))) {
        buffer_add(&denial->description, buffer_span(&description));
        add_allowing_rule(&denial->rule, event);
        if (result_failed(table_put(&summary->denials, buffer_span(&description), denial)))
            denial_free(MOVE(denial));
    }
    if (denial)
        denial->count++;
    else
        summary->left_out++;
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

static void print_exposed(void *name, void *context)
{
    (void)context;
    notice("the sandbox had the real value of %s; replace that key, and remove or 'hide' the file "
           "that holds it",
           (const char *)name);
}

static void print_denial(void *value, void *context)
{
    struct denial *denial = value;

    (void)context;
    fprintf(stderr, "  %4llu x %s\n", (unsigned long long)denial->count,
            buffer_text(&denial->description));
    if (denial->rule.len)
        fprintf(stderr, "         to allow it, add under network.allow:  - %s\n",
                buffer_text(&denial->rule));
}

void summary_print(const struct summary *summary, const char *run)
{
    if (summary->denials.count == 0 && summary->exposed.count == 0)
        return;
    if (summary->denials.count)
        notice("denied in this run:");
    table_each(&summary->denials, print_denial, NULL);
    if (summary->left_out)
        fprintf(stderr, "  and %llu more\n", (unsigned long long)summary->left_out);
    table_each(&summary->exposed, print_exposed, NULL);
    if (run)
        notice("'keyweir audit show %s' has the whole log", run);
}

void summary_free(struct summary *summary)
{
    table_clear(&summary->denials, denial_free);
    table_clear(&summary->exposed, free);
}
