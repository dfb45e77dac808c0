/* Rewrites files of settings and XML without their credentials. */
#include "base/charset.h"
#include "base/texts.h"
#include "parsers/program/handlers.h"
#include "parsers/program/script.h"
#include "parsers/redactor.h"
#include "policy/files/key_shapes.h"

static bool refers_to_variable(struct span value, const char *const *env)
{
    if (!span_starts_with(value, SPAN("${")) || !span_ends_with(value, SPAN("}")))
        return false;

    struct span name = span_bytes(value.data + strlen("${"), value.len - strlen("${}"));

    TEXTS_FOREACH (variable, env)
        if (span_equal(span_bytes(variable, strcspn(variable, "=")), name))
            return true;
    return false;
}

/* Each of these two adds `text` without its credentials, and returns whether it had any. */
static bool redact_lines(struct span text, enum settings_format format, const char *const *env,
                         struct buffer *out)
{
    bool had_any = false;

    while (text.len) {
        struct span whole = span_split(&text, '\n');
        struct span line = span_trim(span_first(whole, length_before(whole, "\r")));
        const char *equals = span_find(line, SPAN("="));
        const char *colon = span_find(line, SPAN(": "));
        const char *separator = colon && (!equals || colon < equals) ? colon : equals;
        size_t key_len = separator ? (size_t)(separator - line.data) : line.len;
        struct span key = unquoted(span_trim(span_first(line, key_len)));
        struct span value = unquoted(span_trim(span_after(line, key_len + 1)));

        if (separator ? is_credential(key, value) && !refers_to_variable(value, env)
                      : format == FORMAT_NPMRC && line.len) {
            had_any = true;
            continue;
        }
        had_any |= redact_urls(whole, out);
        buffer_add(out, SPAN("\n"));
    }
    return had_any;
}

static bool redact_xml(struct span text, struct buffer *out)
{
    bool had_any = false;
    bool is_in_headers = false;

    while (text.len) {
        struct span tag = span_first(text, length_before(text, ">") + 1);
        const char *start = memrchr(tag.data, '<', tag.len);
        struct span name = span_after(tag, start ? (size_t)(start - tag.data) + 1 : tag.len);

        name = span_first(name, length_before(name, " \t\r\n>"));
        buffer_add(out, tag);
        text = span_after(text, tag.len);
        if (span_ends_with(name, SPAN("httpHeaders")))
            is_in_headers = name.data[0] != '/';

        const char *section_end =
            span_starts_with(text, SPAN("<![CDATA[")) ? span_find(text, SPAN("]]>")) : NULL;
        struct span value = span_first(text, section_end ? (size_t)(section_end - text.data) + 3
                                                         : length_before(text, "<"));

        /* Only an element's whole content, and no reference such as ${env.TOKEN}. */
        if (!span_starts_with(name, SPAN("/")) &&
            span_starts_with(span_after(text, value.len), SPAN("</")) &&
            !span_find(value, SPAN("${")) &&
            (is_credential(name, value) || (is_in_headers && span_is(name, "value")))) {
            text = span_after(text, value.len);
            had_any = true;
        } else if (!section_end) {
            had_any |= redact_urls(value, out);
            text = span_after(text, value.len);
        }
    }
    return had_any;
}

struct result settings_handle(struct nv_reader *request, struct buffer *reply, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    enum settings_format format = nv_number(request, "format", FORMAT_XML);
    struct span text = nv_bytes(request, "text");
    size_t start = nv_begin(reply, "text");
    bool had_keys;

    if (span_find(text, SPAN("\0")))
        had_keys = true; /* settings that cannot be read, as in UTF-16, are hidden whole */
    else if (format == FORMAT_XML)
        had_keys = redact_xml(text, reply);
    else
        had_keys = redact_lines(text, format, nv_texts(request, "variable", &arena), reply);
    nv_end(reply, start);
    nv_add_number(reply, "had_keys", had_keys);
    return arena.failed ? error_no_memory(err) : RESULT_OK;
}
