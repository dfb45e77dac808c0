/* A growing array of bytes. A zeroed buffer is empty. A failed allocation sets `failed`, and later
 * additions do nothing, so a writer checks only once, at its end. */
#pragma once

#include "base/cleanup.h"
#include "base/result.h"
#include "base/span.h"

struct buffer {
    char *data;
    size_t len;
    size_t capacity;
    bool failed;
};

/* Makes room for `len` more bytes, and returns where they go or NULL. The caller adds to `len`. */
char *buffer_reserve(struct buffer *buffer, size_t len);

static inline void buffer_add(struct buffer *buffer, struct span bytes)
{
    if (bytes.len == 0 || buffer->failed)
        return;

    char *room = buffer->data && bytes.len <= buffer->capacity - buffer->len
                     ? buffer->data + buffer->len
                     : buffer_reserve(buffer, bytes.len);

    if (!room)
        return;
    memcpy(room, bytes.data, bytes.len);
    buffer->len += bytes.len;
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Big-endian, in `width` bytes. A number that does not fit marks the buffer. */
static inline void buffer_add_number(struct buffer *buffer, uint64_t number, size_t width)
{
    uint8_t bytes[sizeof number];

    for (size_t i = width; i-- > 0; number >>= 8)
        bytes[i] = (uint8_t)number;
    buffer->failed |= number != 0;
    buffer_add(buffer, span_bytes(bytes, width));
}

void buffer_add_prefixed(struct buffer *buffer, struct span bytes, size_t width);
/* With its NUL. NULL is written as an empty string. */
void buffer_add_string(struct buffer *buffer, const char *text);

void buffer_drop_front(struct buffer *buffer, size_t len);
/* The bytes with a NUL after them; empty after a failure. */
const char *buffer_text(struct buffer *buffer);
/* Leaves an empty buffer. Memory is wiped as it is given up, here and on growth. */
void buffer_free(struct buffer *buffer);

static inline struct span buffer_span(const struct buffer *buffer)
{
    return span_bytes(buffer->data, buffer->len);
}
