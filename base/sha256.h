/* SHA-256, for code that must not link OpenSSL. */
#pragma once

#include <stdint.h>

#include "base/span.h"

enum {
    SHA256_SIZE = 32
};

struct sha256 {
    uint8_t bytes[SHA256_SIZE];
};

struct sha256 sha256_of(struct span bytes);

static inline struct span sha256_span(const struct sha256 *digest)
{
    return span_bytes(digest->bytes, sizeof digest->bytes);
}
