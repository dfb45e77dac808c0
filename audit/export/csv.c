/* `keyweir audit export --format csv`. */
#include "audit/export/formats.h"
#include "base/text.h"
#include "base/texts.h"

/* Add a new column at the end, because users' scripts may count columns. */
static const char *const columns[] = {
    "time",          "node",        "user",         "tenant",
    "labels",        "sandbox",     "run",          "seq",
    "conn",          "event",       "verdict",      "rule",
    "reason",        "host",        "ip",           "port",
    "proto",         "inspected",   "qtype",        "answers",
    "method",        "path",        "status",       "sent",
    "received",      "ms",          "secrets",      "kind",
    "severity",      "refs",        "model",        "input_tokens",
    "output_tokens", "estimated",   "tools",        "argv",
    "cwd",           "exit",        "reported_by",  "direction",
    "host_path",     "files",       "sha256",       "count",
    "policy",        "reason_code", "action",       "old_path",
    "size",          "shadowed",    "run_by_tools", NULL};

void csv_add_heading(struct buffer *out)
{
    TEXTS_FOREACH (column, columns)
        buffer_printf(out, "%s%s", column == columns[0] ? "" : ",", column);
    buffer_add(out, SPAN("\r\n"));
}

/* Quotes the text, and puts a ' before what a spreadsheet would read as a formula. In some
 * locales a spreadsheet also starts a new cell after each semicolon. */
static void add_cell(struct buffer *out, struct span text)
{
    bool starts_cell = true;

    buffer_add(out, SPAN("\""));
    for (size_t i = 0; i < text.len; i++) {
        char byte = text.data[i];

        if (starts_cell && strchr("=+-@", byte))
            buffer_add(out, SPAN("'"));
        buffer_add(out, byte == '"' ? SPAN("\"\"") : span_bytes(&byte, 1));
        starts_cell = byte == ';' || (starts_cell && (byte == ' ' || byte == '"'));
    }
    buffer_add(out, SPAN("\""));
}

void csv_add_row(struct buffer *out, const struct entry *entry)
{
    json_auto_t *record = entry_with_context(entry);
    const char *reason_code = entry_reason_word(entry);

    out->failed |= !record || (reason_code && json_object_set_new(record, "reason_code",
                                                                  json_string(reason_code)) < 0);
    TEXTS_FOREACH (column, columns) {
        const json_t *value = json_object_get(record, column);
        AUTO_FREE char *json =
            json_is_string(value)
                ? NULL
                : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII);
        CLEANUP(buffer_free) struct buffer text = {0};

        buffer_add(out, column == columns[0] ? SPAN("") : SPAN(","));
        text_as_ascii(&text, span_of(json ? json : json_string_value(value)));
        if (json_is_boolean(value) || (json_is_integer(value) && json_integer_value(value) >= 0))
            buffer_add(out, buffer_span(&text));
        else if (value)
            add_cell(out, buffer_span(&text));
    }
    buffer_add(out, SPAN("\r\n"));
}
