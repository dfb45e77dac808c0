/* SHA-256 by way of Nettle. */
#include "base/sha256.h"

#include <nettle/sha2.h>

struct sha256 sha256_of(struct span bytes)
{
    struct sha256_ctx context;
    struct sha256 digest;

    sha256_init(&context);
    sha256_update(&context, bytes.len, (const uint8_t *)(bytes.len ? bytes.data : ""));
    sha256_digest(&context, sizeof digest.bytes, digest.bytes);
    /* The context keeps the input's last block, and the input may be a secret. */
    explicit_bzero(&context, sizeof context);
    return digest;
}
