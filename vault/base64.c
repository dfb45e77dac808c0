#include "vault/base64.h"

#include <openssl/evp.h>

void base64_encode(struct buffer *out, struct span bytes)
{
    char *room = buffer_reserve(out, (bytes.len + 2) / 3 * 4 + 1);

    if (room)
        out->len +=
            (size_t)EVP_EncodeBlock((uint8_t *)room, (const uint8_t *)bytes.data, (int)bytes.len);
}

bool base64_decode(struct buffer *out, struct span text)
{
    CLEANUP(buffer_free) struct buffer padded = {0};

    while (span_ends_with(text, SPAN("=")))
        text.len--;
    buffer_add(&padded, text);
    buffer_add(&padded, span_first(SPAN("==="), -text.len % 4));

    char *room = buffer_reserve(out, padded.len + 1);

    if (!room || padded.failed || text.len == 0 ||
        EVP_DecodeBlock((uint8_t *)room, (const uint8_t *)padded.data, (int)padded.len) !=
            (int)(padded.len / 4 * 3))
        return false;
    out->len += text.len * 3 / 4;
    return true;
}
