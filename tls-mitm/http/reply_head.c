/* Cleans up the fields of an origin's reply, and reads its Content-Length. */
#include "tls-mitm/http/reply_head.h"

#include <ctype.h>

static bool counts_as_space(char byte)
{
    return byte == ' ' || is_control_byte(byte);
}

struct span reply_text_join(struct arena *arena, struct span start, struct span more)
{
    while (more.len && counts_as_space(more.data[0]))
        more = span_after(more, 1);
    while (more.len && counts_as_space(more.data[more.len - 1]))
        more.len--;
    if (start.len && more.len)
        start = arena_join(arena, start, SPAN(" "));

    struct span joined = arena_join(arena, start, more);
    char *copy = (char *)joined.data;

    for (size_t i = start.len; i < joined.len; i++)
        if (is_control_byte(copy[i]) && copy[i] != '\t')
            copy[i] = ' ';
    return joined;
}

bool reply_fields_add(struct fields *fields, struct arena *arena, struct span name,
                      struct span value)
{
    name = span_trim(name);
    if (!span_is_token(name))
        return false;
    name = arena_copy(arena, name);
    fields_add(fields, arena, name, reply_text_join(arena, SPAN(""), value));
    return !arena->failed;
}

/* Reads "+2", "2;" and "2.0" as 2. Refuses "0x10" and "1e3", which would be read as too small. */
static bool parse_length(struct span text, uint64_t *length)
{
    size_t digits = 0;

    text = span_after(text, span_starts_with(text, SPAN("+")));
    while (digits < text.len && isdigit((uint8_t)text.data[digits]))
        digits++;
    if (digits < text.len && isalpha((uint8_t)text.data[digits]))
        return false;
    return span_to_number(span_first(text, digits), INT64_MAX, length);
}

const char *reply_head_read_length(struct head *head, bool *is_irregular)
{
    int64_t found = LENGTH_UNKNOWN;
    uint64_t length;

    for (size_t i = 0; i < head->fields.count; i++) {
        struct span rest = head->fields.items[i].value;

        if (!field_is(&head->fields.items[i], "content-length"))
            continue;
        *is_irregular |= found != LENGTH_UNKNOWN || !span_to_number(rest, INT64_MAX, &length);
        do {
            if (!parse_length(span_trim(span_split(&rest, ',')), &length))
                return "its Content-Length is not a number";
            if (found != LENGTH_UNKNOWN && (uint64_t)found != length)
                return "it has two lengths that differ";
            found = (int64_t)length;
        } while (rest.len);
    }
    head->length = found;
    return NULL;
}
