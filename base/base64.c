/* Writes Base64 (RFC 4648, section 4) by way of Nettle. */
#include "base/base64.h"

#include <nettle/base64.h>

void base64_encode(struct buffer *out, struct span bytes)
{
    size_t len = BASE64_ENCODE_RAW_LENGTH(bytes.len);
    char *room = len ? buffer_reserve(out, len) : NULL;

    if (!room)
        return;
    base64_encode_raw(room, bytes.len, (const uint8_t *)bytes.data);
    out->len += len;
}
