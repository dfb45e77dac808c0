/* The certificates that the gate and the sandbox trust, in the formats that clients read. */
#pragma once

#include "vault/authority.h"
#include "vm-launcher/trust_stores.h"

/* Makes a memfd with the system's root certificates and those of `ca_file`, in PEM. `ca_file` may
 * be NULL. */
MUST_USE struct result trust_load_roots(const char *ca_file, int *roots, struct error *err);

struct trust {
    struct buffer bundle;          /* PEM: the roots and this run's authority */
    struct buffer java_store;      /* the same as a Java key store */
    struct buffer chromium_policy; /* JSON: all but the system's roots */
    /* All but the system's roots, for OpenSSL's folder of certificates. Each has a 4-byte hash of
     * its subject, a 4-byte length, and then PEM. */
    struct buffer anchors;
    struct buffer authority; /* this run's CA certificate, in DER */
};

MUST_USE struct result trust_make(const char *ca_file, int roots, const struct authority *authority,
                                  struct trust *trust, struct error *err);
void trust_free(struct trust *trust);
