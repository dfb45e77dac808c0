/* The operations on spans that are too long to inline. */
#include "base/span.h"

struct span span_split(struct span *rest, char separator)
{
    const char *at = span_find(*rest, span_bytes(&separator, 1));
    struct span first = at ? span_first(*rest, (size_t)(at - rest->data)) : *rest;

    *rest = span_after(*rest, first.len + 1);
    return first;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

struct span span_trim(struct span span)
{
    while (span.len && is_blank(span.data[0]))
        span = span_after(span, 1);
    while (span.len && is_blank(span.data[span.len - 1]))
        span.len--;
    return span;
}

bool span_to_number(struct span span, uint64_t max, uint64_t *number)
{
    uint64_t value = 0;

    for (size_t i = 0; i < span.len; i++) {
        char c = span.data[i];

        if (c < '0' || c > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, c - '0', &value))
            return false;
    }
    if (span.len == 0 || value > max)
        return false;
    *number = value;
    return true;
}

bool span_to_string(struct span span, char *string, size_t size)
{
    string[0] = '\0';
    if (span.len >= size || span_find(span, SPAN("\0")))
        return false;
    if (span.len)
        memcpy(string, span.data, span.len);
    string[span.len] = '\0';
    return true;
}
