/* Quotes and checks words that end up in a command or a file's name. */
#include <ctype.h>

#include "base/text.h"

void text_for_shell(struct buffer *out, struct span text)
{
    bool plain = text.len > 0;

    for (size_t i = 0; i < text.len; i++)
        plain &= isalnum((uint8_t)text.data[i]) ||
                 span_find(SPAN("/._-:@"), span_bytes(text.data + i, 1));
    if (plain) {
        buffer_add(out, text);
        return;
    }
    buffer_add(out, SPAN("'"));
    for (size_t i = 0; i < text.len; i++)
        buffer_add(out, text.data[i] == '\'' ? SPAN("'\\''") : span_bytes(text.data + i, 1));
    buffer_add(out, SPAN("'"));
}

bool is_plain_name(const char *text, size_t max)
{
    size_t len = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

    return len && len <= max && !text[len] && !strchr(".-", text[0]);
}
