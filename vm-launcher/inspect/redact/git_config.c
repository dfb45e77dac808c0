#include "vm-launcher/inspect/redact/git_config.h"

#include <ctype.h>

#include "base/charset.h"

static size_t name_length(struct span text)
{
    size_t len = 0;

    while (len < text.len && (isalnum((uint8_t)text.data[len]) || text.data[len] == '-'))
        len++;
    return len;
}

static size_t read_header(struct git_config_reader *reader)
{
    struct span text = reader->rest;
    bool is_quoted = false;
    size_t len = 1;

    reader->section = span_bytes(text.data + 1, name_length(span_after(text, 1)));
    reader->key = SPAN("");
    for (; len < text.len && text.data[len] != '\n'; len++) {
        if (text.data[len] == ']' && !is_quoted)
            return len + 1;
        if (text.data[len] == '"')
            is_quoted = !is_quoted;
        else if (text.data[len] == '\\' && len + 1 < text.len && text.data[len + 1] != '\n')
            len++;
    }
    return len;
}

/* Returns the length of the escape that starts `text`. */
static size_t read_escape(struct span text, struct buffer *value)
{
    struct span letter = span_first(span_after(text, 1), 1);

    if (span_starts_with(text, SPAN("\\\r\n")))
        return 3;
    if (!span_is(letter, "\n"))
        buffer_add(value, span_is(letter, "n")   ? SPAN("\n")
                          : span_is(letter, "t") ? SPAN("\t")
                          : span_is(letter, "b") ? SPAN("\b")
                                                 : letter);
    return 1 + letter.len;
}

/* Returns the length of the value that starts `text`, without the spaces and the comment after it.
 */
static size_t read_value(struct span text, struct buffer *value)
{
    bool is_quoted = false;
    size_t spaces = 0;
    size_t end = 0;

    for (size_t at = 0; at < text.len && text.data[at] != '\n';) {
        char c = text.data[at];

        if (!is_quoted && is_one_of(c, "#;"))
            break;
        if (!is_quoted && is_one_of(c, " \t\r")) {
            spaces += value->len > 0;
            at++;
            continue;
        }
        for (; spaces; spaces--)
            buffer_add(value, SPAN(" "));
        if (c == '"')
            is_quoted = !is_quoted;
        else if (c != '\\')
            buffer_add(value, span_bytes(&c, 1));
        end = at += c == '\\' ? read_escape(span_after(text, at), value) : 1;
    }
    return end;
}

static size_t read_setting(struct git_config_reader *reader)
{
    struct span text = reader->rest;
    size_t at = name_length(text);

    reader->key = span_first(text, at);
    while (at < text.len && is_one_of(text.data[at], " \t"))
        at++;
    if (at == text.len || text.data[at] != '=')
        return reader->key.len;
    return at + 1 + read_value(span_after(text, at + 1), &reader->value);
}

bool git_config_next(struct git_config_reader *reader)
{
    reader->rest = span_without_bom(reader->rest);
    reader->value.len = 0;
    while (reader->rest.len) {
        char first = reader->rest.data[0];

        if (first == '[' || isalpha((uint8_t)first)) {
            size_t len = first == '[' ? read_header(reader) : read_setting(reader);

            reader->item = span_first(reader->rest, len);
            reader->rest = span_after(reader->rest, len);
            return true;
        }
        reader->rest = span_after(reader->rest,
                                  isspace((uint8_t)first) ? 1 : length_before(reader->rest, "\n"));
    }
    return false;
}

void git_config_reader_free(struct git_config_reader *reader)
{
    buffer_free(&reader->value);
}

void git_config_add_value(struct buffer *out, struct span value)
{
    struct span quote = length_before(value, " \t\r#;") < value.len ? SPAN("\"") : SPAN("");

    buffer_add(out, quote);
    for (size_t i = 0; i < value.len; i++) {
        if (is_one_of(value.data[i], "\"\\\n"))
            buffer_add(out, SPAN("\\"));
        buffer_add(out, value.data[i] == '\n' ? SPAN("n") : span_bytes(value.data + i, 1));
    }
    buffer_add(out, quote);
}
