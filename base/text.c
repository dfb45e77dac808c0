/* Escapes and formats text. */
#include "base/text.h"

#include <stdio.h>

static void add_byte(struct buffer *out, uint8_t byte, bool escaped)
{
    if (escaped)
        buffer_printf(out, "\\x%02x", byte);
    else
        buffer_add(out, span_bytes(&byte, 1));
}

void text_as_ascii(struct buffer *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.data[i];

        add_byte(out, byte, byte < ' ' || byte > '~');
    }
}

/* U+0080 to U+009F, in UTF-8. */
static bool starts_with_c1(struct span text)
{
    return text.len >= 2 && (uint8_t)text.data[0] == 0xc2 && (uint8_t)text.data[1] < 0xa0;
}

void text_for_terminal(struct buffer *out, struct span text)
{
    bool in_c1 = false;

    for (; text.len; text = span_after(text, 1)) {
        uint8_t byte = (uint8_t)text.data[0];
        bool c1 = starts_with_c1(text);

        add_byte(out, byte, (byte < ' ' && byte != '\n') || byte == 0x7f || c1 || in_c1);
        in_c1 = c1;
    }
}

void text_as_host(struct buffer *out, const char *host)
{
    buffer_printf(out, strchr(host, ':') ? "[%s]" : "%s", host);
}

void text_as_hex(struct buffer *out, struct span bytes)
{
    static const char digits[] = "0123456789abcdef";
    char *room = buffer_reserve(out, 2 * bytes.len);

    for (size_t i = 0; room && i < bytes.len; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];

        room[2 * i] = digits[byte >> 4];
        room[2 * i + 1] = digits[byte & 15];
    }
    out->len += room ? 2 * bytes.len : 0;
}

struct number_text number_text(uint64_t number)
{
    struct number_text out = {0};
    size_t len = 1;

    for (uint64_t rest = number; rest >= 10; rest /= 10)
        len++;
    for (; len--; number /= 10)
        out.text[len] = (char)('0' + number % 10);
    return out;
}

bool replace_all(struct buffer *out, struct span text, struct span from, struct span to)
{
    bool replaced = false;

    for (const char *found; (found = span_find(text, from)); replaced = true) {
        size_t before = (size_t)(found - text.data);

        buffer_add(out, span_first(text, before));
        buffer_add(out, to);
        text = span_after(text, before + from.len);
    }
    buffer_add(out, text);
    return replaced;
}

struct size_text size_text(uint64_t bytes)
{
    const char *unit = "BKMGTPE";
    double amount = (double)bytes;
    struct size_text size;

    for (; amount >= 1024; unit++)
        amount /= 1024;
    snprintf(size.text, sizeof size.text, "%.*g%c", amount < 10 ? 2 : 4,
             amount < 10 ? amount : (double)(int)amount, *unit);
    return size;
}
