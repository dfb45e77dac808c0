/* Lets another process find a secret's value in a text without being given the value. */
#pragma once

#include "base/sha256.h"
#include "vault/lease.h"

struct fingerprint {
    uint64_t len;
    uint64_t multiplier; /* of a rolling hash; random, so that no text can be made to collide */
    uint64_t hint;       /* a few bits of that hash */
    struct sha256 digest;
};

struct fingerprint fingerprint_of(struct span value);
struct fingerprint lease_fingerprint(const struct lease *lease);
/* Adds `text` with `replacement` wherever it has the value. */
void fingerprint_replace(struct buffer *out, struct span text, const struct fingerprint *print,
                         struct span replacement);
