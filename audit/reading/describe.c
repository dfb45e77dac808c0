/* Describes a record from whichever fields it has. */
#include "audit/reading/describe.h"

#include "base/text.h"
#include "policy/rule.h"

static struct span text_of(const json_t *record, const char *key)
{
    return span_of(json_string_value(json_object_get(record, key)));
}

/* Adds the field between `before` and `after`, if the record has it. */
static void add_field(struct buffer *out, const json_t *record, const char *key, const char *before,
                      const char *after)
{
    const json_t *value = json_object_get(record, key);

    if (!value)
        return;
    buffer_add(out, span_of(before));
    if (json_is_integer(value))
        buffer_printf(out, "%lld", (long long)json_integer_value(value));
    text_as_ascii(out, span_of(json_string_value(value)));
    for (size_t i = 0; i < json_array_size(value); i++) {
        buffer_add(out, i ? SPAN(" ") : SPAN(""));
        text_as_ascii(out, span_of(json_string_value(json_array_get(value, i))));
    }
    buffer_add(out, span_of(after));
}

static void add_destination(struct buffer *out, const json_t *record)
{
    bool has_host = json_object_get(record, "host");
    bool is_request = json_object_get(record, "method");
    json_int_t port = json_integer_value(json_object_get(record, "port"));
    bool brackets = span_find(text_of(record, "ip"), SPAN(":"));

    add_field(out, record, "qtype", "", " ");
    add_field(out, record, "method", "", " ");
    if (!is_request && !json_object_get(record, "qtype"))
        add_field(out, record, "proto", "", " ");
    if (has_host)
        add_field(out, record, "host", "", "");
    else
        add_field(out, record, "ip", brackets ? "[" : "", brackets ? "]" : "");
    if (!is_request || (port != PORT_HTTPS && port != PORT_HTTP))
        add_field(out, record, "port", ":", "");
    add_field(out, record, "path", "", "");
    if (has_host && !is_request)
        add_field(out, record, "ip", " at ", "");
}

void entry_describe(const struct entry *entry, struct buffer *out)
{
    const json_t *record = entry->record;
    struct span event = text_of(record, "event");

    if (span_is(event, "start")) {
        add_field(out, record, "user", "by ", "");
        add_field(out, record, "tenant", " for ", "");
        add_field(out, record, "node", " on ", "");
    }
    add_field(out, record, "severity", "", ": ");
    add_field(out, record, "kind", "", " ");
    add_field(out, record, "direction", "", " ");
    add_field(out, record, "action", "", " ");
    add_field(out, record, "old_path", "", " to ");
    if (json_object_get(record, "action"))
        add_field(out, record, "files", "", " files in ");
    add_field(out, record, "reported_by", "(says the ", ") ");
    if (span_is(event, "exec"))
        add_field(out, record, "argv", "", "");
    add_destination(out, record);
    add_field(out, record, "cwd", ", in ", "");
    add_field(out, record, "host_path",
              json_object_get(record, "shadowed") ? ", in a shadow of " : ", on the host ", "");
    add_field(out, record, "size", ", ", " B");
    add_field(out, record, "answers", " = ", "");
    add_field(out, record, "status", " -> ", "");
    add_field(out, record, "sent", ", ", " B out");
    add_field(out, record, "received", ", ", " B in");
    add_field(out, record, "ms", ", ", " ms");
    add_field(out, record, "secrets", " [", "]");
    add_field(out, record, "model", ", ", "");
    add_field(out, record, "input_tokens", json_object_get(record, "estimated") ? ", about " : ", ",
              " tokens in");
    add_field(out, record, "output_tokens", ", ", " out");
    add_field(out, record, "tools", ", calls ", "");
    add_field(out, record, "key",
              json_object_get(record, "final") ? "closed with the key " : "with the key ", "");
    if (span_is(event, "start"))
        add_field(out, record, "argv", ": ", "");
    add_field(out, record, "exit", span_is(event, "stop") ? "exit " : ", exit ", "");
    add_field(out, record, "count", " (", " times)");
    add_field(out, record, "reason", ": ", "");
    if (!span_is(text_of(record, "verdict"), "allow"))
        add_field(out, record, "rule", " (", ")");
}
