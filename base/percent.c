/* Percent-encodes and decodes text. */
#include "base/percent.h"

#include <ctype.h>

int percent_byte(struct span text)
{
    if (text.len < 3 || text.data[0] != '%' || !isxdigit((uint8_t)text.data[1]) ||
        !isxdigit((uint8_t)text.data[2]))
        return -1;
    return (int)strtol((char[]){text.data[1], text.data[2], '\0'}, NULL, 16);
}

bool percent_is_unreserved(int byte)
{
    return isalnum(byte) || byte == '-' || byte == '.' || byte == '_' || byte == '~';
}

void percent_decode(struct buffer *out, struct span text)
{
    while (text.len) {
        int byte = percent_byte(text);

        buffer_add_number(out, byte < 0 ? (uint8_t)text.data[0] : (uint8_t)byte, 1);
        text = span_after(text, byte < 0 ? 1 : 3);
    }
}

void percent_encode(struct buffer *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.data[i];

        if (percent_is_unreserved(byte))
            buffer_add_number(out, byte, 1);
        else
            buffer_printf(out, "%%%02X", byte);
    }
}
