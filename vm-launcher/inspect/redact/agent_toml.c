/* Copies an agent's settings in TOML without their keys. Whole statements are left out, so the rest
 * stays valid. */
#include "base/charset.h"
#include "base/texts.h"
#include "vm-launcher/inspect/redact/redact_private.h"

enum {
    GAP_MAX = 64 /* between a key and its sign */
};

static size_t string_length(struct span text)
{
    struct span triple = span_first(text, 3);

    if (!span_is(triple, "\"\"\"") && !span_is(triple, "'''"))
        return quoted_length(text);

    const char *end = span_find(span_after(text, triple.len), triple);

    return end ? (size_t)(end - text.data) + triple.len : text.len;
}

/* Moves one statement from `text` to `out`, without its comments. It may have several lines. */
static void take_statement(struct span *text, struct buffer *out)
{
    for (size_t depth = 0; text->len;) {
        char c = text->data[0];
        size_t len = c == '#'              ? length_before(*text, "\n")
                     : is_one_of(c, "\"'") ? string_length(*text)
                                           : 1;

        if (c != '#')
            buffer_add(out, span_first(*text, len));
        *text = span_after(*text, len);
        depth += is_one_of(c, "[{");
        depth -= depth && is_one_of(c, "]}");
        if (c == '\n' && !depth)
            return;
    }
}

/* Each string is judged with the bare or quoted word before it as its name. */
static bool statement_holds_key(const struct redaction *redaction, struct span rest)
{
    struct span name = SPAN("");

    while (rest.len) {
        bool is_string = is_one_of(rest.data[0], "\"'");
        size_t len = is_string ? string_length(rest) : length_before(rest, " \t\r\n\"'=,[]{}");
        struct span word = span_first(rest, len);

        while (word.len && is_one_of(word.data[0], "\"'"))
            word = span_after(word, 1);
        while (word.len && is_one_of(word.data[word.len - 1], "\"'"))
            word.len--;
        rest = span_after(rest, len ? len : 1);
        if (len && setting_holds_key(redaction, is_string ? name : SPAN(""), word))
            return true;

        bool is_key = len && span_starts_with(span_trim(span_first(rest, GAP_MAX)), SPAN("="));
        bool is_option = is_string && span_starts_with(word, SPAN("-"));

        if (is_key || is_option)
            name = word;
    }
    return false;
}

/* The first part of a key or of a table's name. */
static struct span first_name(struct span statement)
{
    while (statement.len && is_one_of(statement.data[0], "[ \t\"'"))
        statement = span_after(statement, 1);
    return span_first(statement, length_before(statement, ".=] \t\r\n\"'"));
}

void redact_agent_toml(const struct redaction *redaction, struct span text,
                       const char *const *without, bool *had_keys)
{
    bool is_in_table = false;
    bool is_table_dropped = false;

    while (text.len) {
        CLEANUP(buffer_free) struct buffer whole = {0};

        take_statement(&text, &whole);

        struct span statement = span_trim(buffer_span(&whole));
        bool is_header = span_starts_with(statement, SPAN("["));
        bool is_unwanted =
            (is_header || !is_in_table) && texts_contain(without, first_name(statement));
        bool has_key = !is_unwanted && (is_header || !is_table_dropped) &&
                       statement_holds_key(redaction, statement);

        if (is_header) {
            is_in_table = true;
            is_table_dropped = is_unwanted || has_key;
        }
        *had_keys |= has_key;
        redaction->out->failed |= whole.failed;
        if (!is_unwanted && !has_key && !is_table_dropped)
            buffer_add(redaction->out, buffer_span(&whole));
    }
}
