#include "policy/files/dotenv.h"

#include <ctype.h>

#include "base/charset.h"
#include "base/texts.h"
#include "policy/files/document.h"

#define LINE_ENDS "\r\n"
#define BLANKS " \t"

/* Skips no-break spaces too, which come with a line that is pasted from a web page. */
static struct span skip(struct span text, const char *characters)
{
    for (;;)
        if (span_starts_with(text, SPAN(NO_BREAK_SPACE)))
            text = span_after(text, strlen(NO_BREAK_SPACE));
        else if (text.len && is_one_of(text.data[0], characters))
            text = span_after(text, 1);
        else
            return text;
}

static struct span skip_keyword(struct span text)
{
    static const char *const keywords[] = {
        "export ", "export\t", ("export" NO_BREAK_SPACE), "declare -x ", "set ", "readonly ", NULL};

    TEXTS_FOREACH (keyword, keywords)
        if (span_starts_with(text, span_of(keyword)))
            return skip(span_after(text, strlen(keyword)), BLANKS);
    return text;
}

static size_t name_length(struct span text, enum dotenv_dialect dialect)
{
    size_t len = 0;

    if (dialect == DOTENV_SETTINGS) {
        len = length_before(text, "=" BLANKS LINE_ENDS);

        const char *space = span_find(span_first(text, len), SPAN(NO_BREAK_SPACE));

        len = space ? (size_t)(space - text.data) : len;
        return len - (len && text.data[len - 1] == ':');
    }
    while (len < text.len && (isalnum((uint8_t)text.data[len]) || is_one_of(text.data[len], "_.-")))
        len++;
    return len;
}

static struct span without_quotes(struct span name)
{
    return name.len > 2 && is_one_of(name.data[0], "\"'") && name.data[name.len - 1] == name.data[0]
               ? span_bytes(name.data + 1, name.len - 2)
               : name;
}

/* A comment's text is an entry only with '=', since prose has colons and spaces too. */
static bool take_separator(struct span *rest, enum dotenv_dialect dialect, bool is_comment)
{
    struct span next = skip(*rest, BLANKS);
    bool has_colon = span_starts_with(next, SPAN(": ")) || span_starts_with(next, SPAN(":\t"));

    if (span_starts_with(next, SPAN("=")) || (has_colon && !is_comment))
        next = span_after(next, 1);
    else if (dialect != DOTENV_SETTINGS || is_comment || next.len == rest->len)
        return false;
    *rest = skip(next, BLANKS);
    return true;
}

static bool leaves_comment(struct span text, size_t at)
{
    return text.data[at] == '\n' && !span_starts_with(span_after(text, at + 1), SPAN("#"));
}

/* Fails if the quote is not closed, or if the word goes on after it. */
static bool take_quoted(struct span *rest, struct dotenv_entry *entry)
{
    bool is_triple =
        span_starts_with(*rest, SPAN("\"\"\"")) || span_starts_with(*rest, SPAN("'''"));
    struct span mark = span_first(*rest, is_triple ? 3 : 1);
    struct span text = span_after(*rest, mark.len);
    size_t len = 0;

    while (len < text.len && !span_starts_with(span_after(text, len), mark)) {
        if (entry->is_commented_out && leaves_comment(text, len))
            return false;
        len += text.data[len] == '\\' ? 2 : 1;
    }

    struct span after = span_after(text, len + mark.len);

    if (len >= text.len || (after.len && !is_one_of(after.data[0], "#;," BLANKS LINE_ENDS)))
        return false;
    entry->quote = mark.data[0];
    entry->value = span_first(text, len);
    *rest = span_bytes(text.data + len + mark.len, after.len);
    return true;
}

/* It ends with its line or at a comment. A backslash joins the next line to it, as in a shell. */
static void take_bare(struct span *rest, struct dotenv_entry *entry)
{
    size_t len = 0;

    while (len < rest->len && !is_one_of(rest->data[len], LINE_ENDS)) {
        struct span here = span_after(*rest, len);

        /* The separator precedes the value, so there is always a byte before. */
        if (here.data[0] == '#' && is_one_of(here.data[-1], BLANKS))
            break;
        if (!entry->is_commented_out && span_starts_with(here, SPAN("\\\r\n")))
            len += 2;
        else if (!entry->is_commented_out && span_starts_with(here, SPAN("\\\n")))
            len += 1;
        len++;
    }
    while (len && is_one_of(rest->data[len - 1], BLANKS))
        len--;
    entry->value = span_first(*rest, len);
    *rest = span_after(*rest, len);
}

static bool take_entry(struct span *rest, enum dotenv_dialect dialect, struct dotenv_entry *entry)
{
    struct span text = skip(*rest, BLANKS);

    *entry = (struct dotenv_entry){.is_commented_out = text.len && is_one_of(text.data[0], "#;")};
    text = skip_keyword(skip(text, "#;" BLANKS));

    struct span name = span_first(text, name_length(text, dialect));

    text = span_after(text, name.len);
    if (!name.len || !take_separator(&text, dialect, entry->is_commented_out) || !text.len)
        return false;
    entry->name = without_quotes(name);
    if (!is_one_of(text.data[0], "\"'`") || !take_quoted(&text, entry))
        take_bare(&text, entry);
    *rest = text;
    return true;
}

bool dotenv_next(struct span *rest, enum dotenv_dialect dialect, struct dotenv_entry *entry)
{
    *rest = span_without_bom(*rest);
    while (rest->len) {
        bool is_entry = take_entry(rest, dialect, entry);

        *rest = span_after(*rest, length_before(*rest, LINE_ENDS) + 1);
        if (is_entry)
            return true;
    }
    return false;
}

bool dotenv_find(struct span text, const char *name, struct dotenv_entry *entry)
{
    struct dotenv_entry next;
    bool is_found = false;

    while (dotenv_next(&text, DOTENV_VARIABLES, &next))
        if (!next.is_commented_out && span_is(next.name, name)) {
            *entry = next;
            is_found = true;
        }
    return is_found;
}

void dotenv_add_value(struct buffer *out, const struct dotenv_entry *entry)
{
    const char *escaped = entry->quote == '"' ? "\"\\$n" : entry->quote == '\'' ? "'" : "";

    for (struct span rest = entry->value; rest.len; rest = span_after(rest, 1)) {
        bool is_escape = rest.len > 1 && rest.data[0] == '\\' && is_one_of(rest.data[1], escaped);

        rest = span_after(rest, is_escape);
        buffer_add(out, is_escape && rest.data[0] == 'n' ? SPAN("\n") : span_first(rest, 1));
    }
}
