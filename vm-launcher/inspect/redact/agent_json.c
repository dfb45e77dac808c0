/* Rewrites an agent's settings in JSON without their keys. */
#include <jansson.h>

#include "base/charset.h"
#include "base/texts.h"
#include "vm-launcher/inspect/redact/redact_private.h"

enum {
    DEPTH_MAX = 64
};

struct json_cleaning {
    const struct redaction *redaction;
    bool has_changed;
    bool had_keys;
};

static size_t comment_length(struct span text)
{
    if (span_starts_with(text, SPAN("//")))
        return length_before(text, "\n");
    if (!span_starts_with(text, SPAN("/*")))
        return 0;

    const char *end = span_find(span_after(text, 2), SPAN("*/"));

    return end ? (size_t)(end - text.data) + 2 : text.len;
}

/* Agents take comments, and a comma after the last item. Returns whether there were comments. */
static bool add_strict_json(struct buffer *out, struct span text)
{
    size_t comma = 0; /* where the last token is, if it is one */
    bool had_comments = false;

    while (text.len) {
        size_t comment = comment_length(text);
        size_t len = comment ? comment : text.data[0] == '"' ? quoted_length(text) : 1;

        if (comma && is_one_of(text.data[0], "]}") && !out->failed)
            out->data[comma] = ' ';
        if (!comment && !is_one_of(text.data[0], " \t\r\n"))
            comma = text.data[0] == ',' ? out->len : 0;
        buffer_add(out, comment ? SPAN(" ") : span_first(text, len));
        had_comments |= comment != 0;
        text = span_after(text, len);
    }
    return had_comments;
}

static bool is_key(struct json_cleaning *cleaning, const char *name, const json_t *value)
{
    bool found = json_is_string(value) &&
                 setting_holds_key(cleaning->redaction, span_of(name),
                                   span_bytes(json_string_value(value), json_string_length(value)));

    cleaning->had_keys |= found;
    return found;
}

/* False if the value is nested too deep. */
static bool clean_value(struct json_cleaning *cleaning, json_t *value, const char *name,
                        unsigned depth)
{
    const char *member_name;
    json_t *member;
    void *next;

    if (depth > DEPTH_MAX)
        return false;
    json_object_foreach_safe(value, next, member_name, member)
    {
        if (is_key(cleaning, member_name, member) ||
            setting_holds_key(cleaning->redaction, SPAN(""), span_of(member_name))) {
            cleaning->had_keys = true;
            json_object_del(value, member_name);
        } else if (!clean_value(cleaning, member, member_name, depth + 1)) {
            return false;
        }
    }
    for (size_t i = json_array_size(value); i-- > 0;) {
        /* As in ["--token", "VALUE"]. */
        const char *option = i ? json_string_value(json_array_get(value, i - 1)) : NULL;

        if (is_key(cleaning, option && option[0] == '-' ? option : name, json_array_get(value, i)))
            json_array_remove(value, i);
        else if (!clean_value(cleaning, json_array_get(value, i), name, depth + 1))
            return false;
    }
    return true;
}

static bool remove_member(json_t *object, struct span path)
{
    struct span name = span_split(&path, '.');

    for (; path.len; name = span_split(&path, '.'))
        object = json_object_getn(object, name.data, name.len);
    return json_object_deln(object, name.data, name.len) == 0;
}

bool redact_agent_json(const struct redaction *redaction, struct span text,
                       const struct agent_file *file, bool *had_keys)
{
    CLEANUP(buffer_free) struct buffer strict = {0};
    struct json_cleaning cleaning = {.redaction = redaction,
                                     .has_changed = add_strict_json(&strict, text)};
    /* Of two members with one name, the one that is not looked at could hold a key. */
    json_auto_t *root = json_loadb(buffer_text(&strict), strict.len, JSON_REJECT_DUPLICATES, NULL);

    if (!root) {
        root = json_loadb(buffer_text(&strict), strict.len, 0, NULL);
        cleaning.has_changed = true;
    }
    TEXTS_FOREACH (path, file->without)
        cleaning.has_changed |= remove_member(root, span_of(path));
    if (!root || !clean_value(&cleaning, root, "", 0))
        return false;
    TEXTS_FOREACH (more, file->with) {
        json_auto_t *members = json_loads(more, 0, NULL);

        if (json_object_update_recursive(root, members) < 0)
            return false;
    }

    bool is_rewritten = file->with || cleaning.has_changed || cleaning.had_keys;
    AUTO_FREE char *written = is_rewritten ? json_dumps(root, JSON_INDENT(2)) : NULL;

    *had_keys = cleaning.had_keys;
    redaction->out->failed |= is_rewritten && !written;
    if (is_rewritten)
        buffer_printf(redaction->out, "%s\n", written ? written : "");
    else
        buffer_add(redaction->out, text);
    return true;
}
