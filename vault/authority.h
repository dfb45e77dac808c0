/* A run's own certificate authority. The supervisor makes it, and the gate signs leaves with it. */
#pragma once

#include <openssl/types.h>
#include <time.h>

#include "base/buffer.h"
#include "base/error.h"

struct authority;

MUST_USE struct result authority_create(struct authority **authority, struct error *err);

/* Adds the certificate alone, in PEM, for the sandbox to trust. */
void authority_add_certificate(const struct authority *authority, struct buffer *out);

/* The certificate and the private key, for the gate and the identity folder. */
void authority_encode(const struct authority *authority, struct buffer *out);
MUST_USE struct result authority_decode(struct span bytes, struct authority **authority,
                                        struct error *err);

/* A certificate for `key` that names one host, a name or an address. NULL on failure. */
X509 *authority_issue(const struct authority *authority, const char *host, EVP_PKEY *key,
                      time_t now);

void authority_free(struct authority *authority);
DEFINE_OWNED(struct authority, authority_free)
