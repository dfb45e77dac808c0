/* Reads Base64 (RFC 4648, section 4) by way of Nettle. */
#include <nettle/base64.h>

#include "base/base64.h"

enum {
    BITS_PER_CHARACTER = 6
};

bool base64_decode(struct buffer *out, struct span text)
{
    struct base64_decode_ctx decoder;
    size_t len = 0;

    while (span_ends_with(text, SPAN("=")))
        text.len--;

    char *room = buffer_reserve(out, BASE64_DECODE_LENGTH(text.len) + 1);

    base64_decode_init(&decoder);
    if (!room || text.len == 0 ||
        !base64_decode_update(&decoder, &len, (uint8_t *)room, text.len, text.data))
        return false;
    /* Nettle skips white space. Here every character must have counted. */
    if (len * 8 + decoder.bits != text.len * BITS_PER_CHARACTER)
        return false;
    out->len += len;
    return true;
}
