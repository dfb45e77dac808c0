#include "audit/record.h"

#include <jansson.h>

#include "base/redaction.h"
#include "base/text.h"
#include "base/texts.h"

#define EXACT_IN_JSON_MAX ((1ULL << 53) - 1) /* RFC 8259, section 6 */

static bool needs_no_escape(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] < ' ' || text.data[i] > '~' || text.data[i] == '"' || text.data[i] == '\\')
            return false;
    return true;
}

static int add_dumped(const char *bytes, size_t len, void *out)
{
    buffer_add(out, span_bytes(bytes, len));
    return 0;
}

/* Every text of every record comes this way, so none can hold a real value. */
static void add_string(struct buffer *out, struct span unmasked)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct span text = redact(unmasked, &scratch);

    out->failed |= scratch.failed;
    if (needs_no_escape(text)) {
        buffer_add(out, SPAN("\""));
        buffer_add(out, text);
        buffer_add(out, SPAN("\""));
        return;
    }

    CLEANUP(buffer_free) struct buffer ascii = {0};
    json_t *string = json_stringn(text.data, text.len);

    if (!string) {
        text_as_ascii(&ascii, text);
        string = json_string(buffer_text(&ascii));
    }
    if (json_dump_callback(string, add_dumped, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) != 0)
        out->failed = true;
    json_decref(string);
}

static void add_key(struct buffer *out, const char *key)
{
    buffer_add(out, SPAN(",\""));
    buffer_add(out, span_of(key));
    buffer_add(out, SPAN("\":"));
}

void record_text(struct buffer *out, const char *key, const char *text)
{
    if (!text)
        return;
    add_key(out, key);
    add_string(out, span_of(text));
}

void record_reason(struct buffer *out, struct reason reason)
{
    if (reason.code == REASON_NONE)
        return;
    record_text(out, "reason", reason_text(reason).text);
    /* The word is keyweir's own, so it needs no escape. A mask in it would make it unknown. */
    add_key(out, "reason_code");
    buffer_printf(out, "\"%s\"", reason_word(reason.code));
    /* `audit replay` decides the push again, and must not take the ref from the sentence. */
    if (reason.code == REASON_NO_RULE_FOR_REF)
        record_text(out, "git_ref", reason.details[0]);
}

void record_number(struct buffer *out, const char *key, uint64_t number)
{
    /* A gate or a guest may have chosen it, and readers refuse a record with a larger one. */
    if (number > EXACT_IN_JSON_MAX)
        number = EXACT_IN_JSON_MAX;
    add_key(out, key);
    buffer_add(out, span_of(number_text(number).text));
}

void record_texts(struct buffer *out, const char *key, const char *const *texts, size_t count)
{
    if (count == 0)
        return;
    add_key(out, key);
    for (size_t i = 0; i < count; i++) {
        buffer_add(out, i ? SPAN(",") : SPAN("["));
        add_string(out, span_of(texts[i]));
    }
    buffer_add(out, SPAN("]"));
}

void record_map(struct buffer *out, const char *key, const char *const *pairs)
{
    if (texts_count(pairs) == 0)
        return;
    add_key(out, key);
    for (size_t i = 0; pairs[i]; i++) {
        struct span value = span_of(pairs[i]);

        buffer_add(out, i ? SPAN(",") : SPAN("{"));
        add_string(out, span_split(&value, '='));
        buffer_add(out, SPAN(":"));
        add_string(out, value);
    }
    buffer_add(out, SPAN("}"));
}

static void record_answers(struct buffer *out, const struct audit_event *event)
{
    if (event->answer_count == 0)
        return;
    add_key(out, "answers");
    for (size_t i = 0; i < event->answer_count; i++) {
        buffer_add(out, i ? SPAN(",") : SPAN("["));
        add_string(out, span_of(address_text(event->answers[i]).text));
    }
    buffer_add(out, SPAN("]"));
}

static void record_task(struct buffer *out, const struct audit_event *event)
{
    const struct event_task *task = event->task;

    record_text(out, "reported_by", task->is_guests_word ? "guest" : NULL);
    record_texts(out, "argv", task->argv, texts_count(task->argv));
    record_text(out, "cwd", task->cwd);
    record_text(out, "host_path", task->host_path);
    record_text(out, "sha256", task->sha256);
    if (task->sha256)
        record_number(out, event->sent ? "sent" : "received", event->sent + event->received);
    if (task->count)
        record_number(out, event->kind == EVENT_FILE ? "files" : "count", task->count);
    if (task->exit >= 0) {
        record_number(out, "exit", (uint64_t)task->exit);
        record_number(out, "ms", event->ms);
    }
}

static void record_llm(struct buffer *out, const struct event_llm *llm)
{
    record_text(out, "model", llm->model);
    record_number(out, "input_tokens", llm->input_tokens);
    record_number(out, "output_tokens", llm->output_tokens);
    if (llm->estimated) {
        add_key(out, "estimated");
        buffer_add(out, SPAN("true"));
    }
    record_texts(out, "tools", llm->tools, llm->tool_count);
}

void record_event_fields(struct buffer *out, const struct audit_event *event)
{
    bool has_totals = event->kind == EVENT_CLOSE || event->kind == EVENT_HTTP;

    if (event->conn)
        record_number(out, "conn", event->conn);
    record_text(out, "verdict", event->has_verdict ? verdict_text(event->verdict) : NULL);
    record_text(out, "rule", event->rule);
    record_reason(out, event->reason);
    record_text(out, "kind", finding_kind_text(event->finding));
    record_text(out, "severity", severity_text(event->severity));
    record_text(out, "direction", event->direction);
    record_text(out, "host", event->host);
    if (!address_is_unset(event->ip))
        record_text(out, "ip", address_text(event->ip).text);
    if (event->port)
        record_number(out, "port", event->port);
    record_text(out, "proto", event->proto);
    if (has_totals || event->kind == EVENT_CONNECT) {
        add_key(out, "inspected");
        buffer_add(out, event->inspected ? SPAN("true") : SPAN("false"));
    }
    record_text(out, "qtype", event->qtype);
    record_answers(out, event);
    record_text(out, "method", event->method);
    record_text(out, "path", event->path);
    if (event->status)
        record_number(out, "status", event->status);
    if (has_totals) {
        record_number(out, "sent", event->sent);
        record_number(out, "received", event->received);
        record_number(out, "ms", event->ms);
    }
    if (event->kind == EVENT_LLM)
        record_llm(out, &event->llm);
    if (event->task)
        record_task(out, event);
    record_texts(out, "secrets", event->secrets, event->secret_count);
}
