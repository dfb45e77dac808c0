/* Borrowed bytes with a length. They need not end in a NUL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *data;
    size_t len;
};

#define SPAN(literal) ((struct span){.data = "" literal, .len = sizeof(literal) - 1})
/* The arguments for "%.*s". */
#define SPAN_FORMAT(span) (int)(span).len, (span).len ? (span).data : ""

/* NULL gives an empty span. */
static inline struct span span_of(const char *text)
{
    return (struct span){.data = text, .len = text ? strlen(text) : 0};
}

static inline struct span span_bytes(const void *data, size_t len)
{
    return (struct span){.data = data, .len = len};
}

/* At most the first `len` bytes. */
static inline struct span span_first(struct span span, size_t len)
{
    return (struct span){.data = span.data, .len = len < span.len ? len : span.len};
}

/* What follows the first `len` bytes. */
static inline struct span span_after(struct span span, size_t len)
{
    return len < span.len ? (struct span){.data = span.data + len, .len = span.len - len}
                          : SPAN("");
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool span_is(struct span span, const char *text)
{
    return span_equal(span, span_of(text));
}

static inline bool span_starts_with(struct span span, struct span start)
{
    return span_equal(span_first(span, start.len), start);
}

static inline bool span_ends_with(struct span span, struct span end)
{
    return span.len >= end.len && span_equal(span_after(span, span.len - end.len), end);
}

static inline char ascii_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? (char)(c + ('a' - 'A')) : c;
}

/* Byte order, as memcmp() gives it; a span comes before any that it begins. */
static inline int span_compare(struct span a, struct span b)
{
    size_t common = a.len < b.len ? a.len : b.len;
    int order = common ? memcmp(a.data, b.data, common) : 0;

    return order ? order : (a.len > b.len) - (a.len < b.len);
}

static inline bool span_equal_nocase(struct span a, struct span b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++)
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    return true;
}

static inline bool span_is_nocase(struct span span, const char *text)
{
    return span_equal_nocase(span, span_of(text));
}

/* Where `part` first occurs, or NULL. */
static inline const char *span_find(struct span span, struct span part)
{
    if (part.len == 0 || part.len > span.len)
        return NULL;
    return part.len == 1 ? memchr(span.data, part.data[0], span.len)
                         : memmem(span.data, span.len, part.data, part.len);
}

/* Returns what precedes the first `separator`, or all. `rest` keeps what follows it. */
struct span span_split(struct span *rest, char separator);

/* Without spaces and tabs at either end. */
struct span span_trim(struct span span);

#define UTF8_BOM SPAN("\xef\xbb\xbf")

/* Without the byte order mark that some editors put first. */
static inline struct span span_without_bom(struct span text)
{
    return span_starts_with(text, UTF8_BOM) ? span_after(text, UTF8_BOM.len) : text;
}

/* Reads decimal digits and nothing else, up to `max`. */
bool span_to_number(struct span span, uint64_t max, uint64_t *number);

/* Copies into a string of `size` bytes. False, and an empty string, if it does not fit or has a
 * NUL. */
bool span_to_string(struct span span, char *string, size_t size);
