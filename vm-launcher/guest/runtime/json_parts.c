#include "vm-launcher/guest/runtime/json_parts.h"

static struct span skip(struct span text, const char *characters)
{
    while (text.len && strchr(characters, text.data[0]))
        text = span_after(text, 1);
    return text;
}

static size_t value_length(struct span text)
{
    bool is_in_string = false;
    size_t depth = 0;
    size_t len = 0;

    for (; len < text.len; len++) {
        char c = text.data[len];

        if (is_in_string && c == '\\')
            len++;
        else if (c == '"')
            is_in_string = !is_in_string;
        else if (is_in_string)
            continue;
        else if (depth == 0 && strchr(",:]} \t\r\n", c))
            break;
        else if (c == '[' || c == '{')
            depth++;
        else if (c == ']' || c == '}')
            depth--;
    }
    return len;
}

/* Also serves objects, whose keys and values come in turn. */
struct span json_next_item(struct span *rest)
{
    *rest = skip(*rest, " \t\r\n");
    if (!rest->len || !strchr("[{,:", rest->data[0]))
        return SPAN("");
    *rest = skip(span_after(*rest, 1), " \t\r\n");

    struct span item = span_first(*rest, value_length(*rest));

    *rest = span_after(*rest, item.len);
    return item;
}

struct span json_member(struct span object, const char *key)
{
    for (struct span name; (name = json_next_item(&object)).len;) {
        struct span value = json_next_item(&object);

        if (span_is(span_after(span_first(name, name.len - 1), 1), key))
            return value;
    }
    return SPAN("");
}

/* The strings that are read are paths. Engines escape only ASCII characters in those. */
const char *json_decode_string(struct span text, struct arena *arena)
{
    char *string = span_starts_with(text, SPAN("\"")) ? arena_string(arena, text) : NULL;
    size_t len = 0;

    if (!string)
        return "";
    for (size_t i = 1; i + 1 < text.len; i++) {
        char digits[5];

        if (text.data[i] == '\\' && text.data[++i] == 'u' &&
            span_to_string(span_first(span_after(text, i + 1), 4), digits, sizeof digits)) {
            string[len++] = (char)strtol(digits, NULL, 16);
            i += 4;
        } else {
            string[len++] = text.data[i];
        }
    }
    string[len] = '\0';
    return string;
}

bool json_add_with_member(struct buffer *out, struct span object, const char *key,
                          struct span value)
{
    if (!span_starts_with(skip(object, " \t\r\n"), SPAN("{")))
        return false;
    buffer_add(out, SPAN("{"));
    for (struct span name; (name = json_next_item(&object)).len;) {
        struct span other = json_next_item(&object);

        if (!span_is(span_after(span_first(name, name.len - 1), 1), key))
            buffer_printf(out, "%.*s:%.*s,", SPAN_FORMAT(name), SPAN_FORMAT(other));
    }
    buffer_printf(out, "\"%s\":%.*s}", key, SPAN_FORMAT(value));
    return true;
}

void json_add_escaped(struct buffer *out, const char *text)
{
    for (; *text; text++)
        if (*text == '"' || *text == '\\' || (uint8_t)*text < ' ')
            buffer_printf(out, "\\u%04x", *text);
        else
            buffer_add(out, span_bytes(text, 1));
}
