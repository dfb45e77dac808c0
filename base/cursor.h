/* Reads untrusted binary data; all bounds arithmetic is here. Numbers are big-endian.
 * A read past the end gives zeros and marks the cursor, so a parser checks once, at its end. */
#pragma once

#include "base/span.h"

struct cursor {
    struct span rest;
    bool failed;
};

static inline struct cursor cursor_over(struct span bytes)
{
    return (struct cursor){.rest = bytes};
}

static inline void cursor_fail(struct cursor *cursor)
{
    *cursor = (struct cursor){.rest = SPAN(""), .failed = true};
}

/* Everything was read, and nothing beyond. */
static inline bool cursor_done(const struct cursor *cursor)
{
    return !cursor->failed && cursor->rest.len == 0;
}

static inline struct span cursor_take(struct cursor *cursor, size_t len)
{
    if (len > cursor->rest.len)
        cursor_fail(cursor);

    struct span taken = span_first(cursor->rest, len);

    cursor->rest = span_after(cursor->rest, len);
    return taken;
}

static inline void cursor_copy(struct cursor *cursor, void *to, size_t len)
{
    struct span taken = cursor_take(cursor, len);

    if (taken.len)
        memcpy(to, taken.data, len);
    else
        memset(to, 0, len);
}

/* A number of `width` bytes, at most 8. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t width)
{
    struct span bytes = cursor_take(cursor, width);
    uint64_t number = 0;

    for (size_t i = 0; i < bytes.len; i++)
        number = number << 8 | (uint8_t)bytes.data[i];
    return number;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_number(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_number(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_number(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_number(cursor, 8);
}

/* A length of `width` bytes, then that many bytes. */
static inline struct span cursor_prefixed(struct cursor *cursor, size_t width)
{
    return cursor_take(cursor, cursor_number(cursor, width));
}

/* What buffer_add_string() wrote. The string is borrowed, and empty after a failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const char *end = span_find(cursor->rest, SPAN("\0"));

    if (!end) {
        cursor_fail(cursor);
        return "";
    }
    return cursor_take(cursor, (size_t)(end - cursor->rest.data) + 1).data;
}
