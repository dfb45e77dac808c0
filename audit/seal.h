/* The host's Ed25519 key, and the signatures on `seal` records. */
#pragma once

#include <openssl/types.h>

#include "audit/seal_format.h"
#include "base/buffer.h"
#include "base/paths.h"

/* In the state folder. */
#define KEYS_FOLDER "keys"

struct seal_key {
    uint8_t public[SEAL_KEY_SIZE];
    EVP_PKEY *private; /* NULL if only the public half was read */
};

enum seal_key_need {
    SEAL_KEY_MUST_EXIST,
    SEAL_KEY_MAKE_IF_MISSING,
};

/* `configured` is audit.key_file, or NULL for this host's own. */
MUST_USE struct result seal_key_of_host(const char *configured, enum seal_key_need need,
                                        struct seal_key *key, struct error *err);
/* Either half, in PEM. */
MUST_USE struct result seal_key_read(const char *path, struct seal_key *key, struct error *err);
void seal_key_add_public(const struct seal_key *key, struct buffer *pem);
void seal_key_free(struct seal_key *key);

/* What is signed is a seal's line without the signature's digits: `before` them, and `after`. */
bool seal_sign(const struct seal_key *key, struct span before, struct span after,
               uint8_t signature[SEAL_SIGNATURE_SIZE]);
bool seal_is_signed(const struct seal_key *key, struct span before, struct span after,
                    const uint8_t signature[SEAL_SIGNATURE_SIZE]);
