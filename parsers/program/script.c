/* Copies a shell script word by word, and drops the words that look like keys. */
#include "parsers/program/script.h"

#include <ctype.h>

#include "base/charset.h"
#include "base/texts.h"
#include "policy/files/key_shapes.h"

#define CONTINUATION SPAN("\\\n")

enum {
    /* A shorter value in a script is a setting, such as a key binding. */
    VALUE_LEN_MIN = 8,
    /* Outside an assignment, a word must be this long to be taken for a key. */
    ARGUMENT_LEN_MIN = 16,
    ARGUMENT_LEN_MAX = 8192,
};

struct script {
    struct span rest;
    struct buffer *out;
    const char *const *exposed;
    struct span assigned; /* the variable whose value is being read, if any */
    char separator;       /* between a variable and its value, in this statement */
    bool had_any;
};

static void keep(struct script *script, size_t len)
{
    buffer_add(script->out, span_first(script->rest, len));
    script->rest = span_after(script->rest, len);
}

static void drop(struct script *script, size_t len)
{
    script->rest = span_after(script->rest, len);
    script->had_any |= len > 0;
}

struct span unquoted(struct span value)
{
    return value.len >= 2 && is_one_of(value.data[0], "\"'")
               ? span_bytes(value.data + 1, value.len - 2)
               : value;
}

size_t variable_name_length(struct span text)
{
    size_t len = 0;

    while (len < text.len && (isalnum((uint8_t)text.data[len]) || text.data[len] == '_'))
        len++;
    return len;
}

/* The same as length_before(), but a line that ends in a backslash goes on. */
static size_t continued_length_before(struct span text, const char *ends)
{
    size_t len = 0;

    while (len < text.len && !is_one_of(text.data[len], ends))
        len += span_starts_with(span_after(text, len), CONTINUATION) ? CONTINUATION.len : 1;
    return len;
}

/* The word at the start of `text`, with its quotes, if the shell expands nothing in it. */
static struct span literal_at(struct span text)
{
    char quote[2] = {text.len && is_one_of(text.data[0], "\"'") ? text.data[0] : '\0'};
    size_t len = *quote ? length_before(span_after(text, 1), quote) + 2
                        : continued_length_before(text, " \t\r\n;&|()<>\"'");
    struct span word = span_first(text, len);
    struct span value = unquoted(word);

    if (len > text.len || value.len < VALUE_LEN_MIN || is_one_of(value.data[0], " \t\n;)~") ||
        (*quote != '\'' && length_before(value, "$`") < value.len) ||
        (*quote == '"' && value.data[value.len - 1] == '\\') ||
        (continued_length_before(value, "\n") < value.len &&
         !span_starts_with(value, SPAN("-----"))))
        return SPAN("");
    return word;
}

static void redact_assignment(struct script *script, struct span name)
{
    while (span_starts_with(script->rest, CONTINUATION))
        keep(script, CONTINUATION.len);

    /* fish_variables has the rest of the line as the value, and expands nothing. */
    bool is_stored = script->separator == ':';
    struct span word = is_stored ? span_first(script->rest, length_before(script->rest, "\n"))
                                 : literal_at(script->rest);

    script->assigned = name;
    if (texts_contain(script->exposed, name)) {
        keep(script, word.len);
    } else if (word.len >= VALUE_LEN_MIN && holds_credential(name, unquoted(word))) {
        drop(script, word.len);
        if (!is_stored)
            buffer_printf(script->out, "\"$%.*s\"", SPAN_FORMAT(name));
    }
}

/* What follows the name in ${NAME:-key} or ${NAME:=key}. */
static void redact_default(struct script *script, struct span name)
{
    struct span word = span_first(script->rest, length_before(script->rest, "}\n$`"));
    struct span value = unquoted(word);

    if (texts_contain(script->exposed, name) || texts_contain(script->exposed, script->assigned))
        keep(script, word.len);
    else if (span_starts_with(span_after(script->rest, word.len), SPAN("}")) &&
             value.len >= VALUE_LEN_MIN &&
             (holds_credential(name, value) || holds_credential(script->assigned, value)))
        drop(script, word.len);
}

/* The letters, digits and `others` at the start of `text`, if there is a digit among them. */
static struct span key_at(struct span text, const char *others)
{
    size_t len = 0;

    text = span_first(text, ARGUMENT_LEN_MAX);
    while (len < text.len &&
           (isalnum((uint8_t)text.data[len]) || (len && is_one_of(text.data[len], others))))
        len++;
    return length_before(span_first(text, len), "0123456789") < len ? span_first(text, len)
                                                                    : SPAN("");
}

/* What follows the name in "Bearer key", "X-Api-Key: key" or --token=key. */
static void redact_argument(struct script *script, struct span name)
{
    bool is_scheme = span_is_nocase(name, "Bearer") || span_is(name, "Basic") ||
                     span_is_nocase(name, "Authorization");
    size_t gap = 0;

    if (!is_scheme && !names_credential(name))
        return;
    while (gap < script->rest.len &&
           (is_one_of(script->rest.data[gap], " \t:=\"'\\") ||
            (gap && span_starts_with(span_after(script->rest, gap - 1), CONTINUATION))))
        gap++;

    struct span key = key_at(span_after(script->rest, gap), is_scheme ? "_-.+/=~" : "_-.+");
    struct span after = span_after(script->rest, gap + key.len);

    /* Not the start of a path, or the name of another variable or of a function. */
    if (gap && key.len >= (is_scheme ? VALUE_LEN_MIN : ARGUMENT_LEN_MIN) &&
        (!after.len || is_one_of(after.data[0], " \t\r\n\"'\\;&)"))) {
        keep(script, gap);
        drop(script, key.len);
    }
}

static void redact_url(struct script *script)
{
    size_t start = strlen("://");
    struct span authority = span_after(script->rest, start);
    struct span login =
        find_url_credentials(span_first(script->rest, start + length_before(authority, "/ \n")));

    keep(script, start);
    if (!span_find(login, SPAN("$")))
        drop(script, login.len);
}

/* Reads one name and what belongs to it, or one other character. */
static void redact_next(struct script *script, char previous)
{
    struct span name = span_first(script->rest, variable_name_length(script->rest));
    struct span after = span_after(script->rest, name.len);

    if (!name.len) {
        if (is_one_of(script->rest.data[0], "\n;"))
            script->separator = '=';
        if (is_one_of(script->rest.data[0], " \t\n;"))
            script->assigned = SPAN("");
        keep(script, 1);
        return;
    }

    struct span token = is_one_of(previous, "-/.$") ? SPAN("") : key_at(script->rest, "_-.");

    if (looks_like_token(token)) {
        drop(script, token.len);
        return;
    }
    keep(script, name.len);
    /* Only options stand between `set` and its variable. Else it is prose. */
    if (script->separator == ' ' && previous != '-' && !isupper((uint8_t)name.data[0]))
        script->separator = '=';
    if (span_is(name, "set") || span_is(name, "setenv")) { /* fish and csh */
        script->separator = ' ';
    } else if (span_is(name, "SETUVAR")) {
        script->separator = ':';
    } else if (span_starts_with(after, SPAN("://"))) {
        redact_url(script);
    } else if (previous == '{' &&
               (span_starts_with(after, SPAN(":-")) || span_starts_with(after, SPAN(":=")))) {
        keep(script, strlen(":-"));
        redact_default(script, name);
    } else if (after.len && after.data[0] == script->separator && isupper((uint8_t)name.data[0]) &&
               previous != '$') {
        /* Names in lower case are a script's own. */
        keep(script, 1);
        redact_assignment(script, name);
    } else if (!is_one_of(previous, "${") && !texts_contain(script->exposed, name)) {
        redact_argument(script, name);
    }
}

bool redact_script(struct span text, const char *const *exposed, struct buffer *out)
{
    struct script script = {.rest = text, .out = out, .exposed = exposed, .separator = '='};

    while (script.rest.len)
        redact_next(&script, script.rest.len < text.len ? script.rest.data[-1] : '\n');
    return script.had_any;
}
