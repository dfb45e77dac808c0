/* Grows a buffer by copying, so that the old memory can be wiped. */
#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    FIRST_CAPACITY = 256
};

char *buffer_reserve(struct buffer *buffer, size_t len)
{
    if (buffer->failed)
        return NULL;
    if (buffer->data && len <= buffer->capacity - buffer->len)
        return buffer->data + buffer->len;

    size_t capacity = buffer->capacity ? 2 * buffer->capacity : FIRST_CAPACITY;

    if (capacity - buffer->len < len)
        capacity = buffer->len + len;

    struct buffer grown = {.len = buffer->len, .capacity = capacity};

    grown.data = len < SIZE_MAX / 2 ? malloc(capacity) : NULL;
    if (!grown.data) {
        buffer->failed = true;
        return NULL;
    }
    if (buffer->data)
        memcpy(grown.data, buffer->data, buffer->len);
    buffer_free(buffer);
    *buffer = grown;
    return buffer->data + buffer->len;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int len = vasprintf(&text, format, arguments);
    va_end(arguments);

    if (len < 0) {
        text = NULL;
        buffer->failed = true;
        return;
    }
    buffer_add(buffer, span_bytes(text, (size_t)len));
}

void buffer_add_prefixed(struct buffer *buffer, struct span bytes, size_t width)
{
    buffer_add_number(buffer, bytes.len, width);
    buffer_add(buffer, bytes);
}

void buffer_add_string(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, span_of(text));
    buffer_add(buffer, SPAN("\0"));
}

void buffer_drop_front(struct buffer *buffer, size_t len)
{
    struct span rest = span_after(buffer_span(buffer), len);

    if (rest.len)
        memmove(buffer->data, rest.data, rest.len);
    buffer->len = rest.len;
}

const char *buffer_text(struct buffer *buffer)
{
    char *end = buffer_reserve(buffer, 1);

    if (!end)
        return "";
    *end = '\0';
    return buffer->data;
}

void buffer_free(struct buffer *buffer)
{
    if (buffer->data) {
        explicit_bzero(buffer->data, buffer->len);
        free(buffer->data);
    }
    *buffer = (struct buffer){0};
}
