#include "audit/line.h"

#include "base/text.h"

static struct span text_of(const json_t *record, const char *key)
{
    return span_of(json_string_value(json_object_get(record, key)));
}

static void add_column(struct buffer *out, struct span text, size_t width)
{
    size_t end = out->len + width;

    text_as_ascii(out, text);
    do
        buffer_add(out, SPAN(" "));
    while (out->len <= end && !out->failed);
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

static void add_place(struct buffer *out, const json_t *record)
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
    if (!is_request || (port != 443 && port != 80))
        add_field(out, record, "port", ":", "");
    add_field(out, record, "path", "", "");
    if (has_host && !is_request)
        add_field(out, record, "ip", " at ", "");
}

void line_describe(const json_t *record, struct buffer *out)
{
    struct span time = text_of(record, "time");
    struct span event = text_of(record, "event");

    add_column(out, span_first(span_after(time, strlen("2000-01-01T")), 12), 13);
    add_column(out, event, 8);
    add_column(out, text_of(record, "verdict"), 8);
    if (span_is(event, "start")) {
        add_field(out, record, "sandbox", "", "");
        add_field(out, record, "run", ", run ", ", on ");
        text_as_ascii(out, span_first(time, strlen("2000-01-01")));
        buffer_add(out, SPAN(" UTC"));
    }
    add_field(out, record, "kind", "", " ");
    add_field(out, record, "direction", "", " ");
    add_field(out, record, "reported_by", "(says the ", ") ");
    if (span_is(event, "exec"))
        add_field(out, record, "argv", "", "");
    add_place(out, record);
    add_field(out, record, "cwd", ", in ", "");
    add_field(out, record, "host_path", ", on the host ", "");
    add_field(out, record, "answers", " = ", "");
    add_field(out, record, "status", " -> ", "");
    add_field(out, record, "sent", ", ", " B out");
    add_field(out, record, "received", ", ", " B in");
    add_field(out, record, "ms", ", ", " ms");
    add_field(out, record, "secrets", " [", "]");
    if (span_is(event, "start"))
        add_field(out, record, "argv", ": ", "");
    add_field(out, record, "exit", span_is(event, "stop") ? "exit " : ", exit ", "");
    add_field(out, record, "count", " (", " times)");
    add_field(out, record, "reason", ": ", "");
    if (!span_is(text_of(record, "verdict"), "allow"))
        add_field(out, record, "rule", " (", ")");
}
