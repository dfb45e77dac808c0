/* The certificates that the gate and the sandbox trust, in the forms that clients read. */
#pragma once

#include "vault/authority.h"

/* The system's roots, and those of `ca_file`, which may be NULL, as a memfd in PEM. */
MUST_USE struct result trust_load_roots(const char *ca_file, int *roots, struct error *err);

/* Those by which clients are told of a bundle. The list ends in NULL. */
extern const char *const trust_variables[];

struct trust {
    struct buffer bundle;          /* PEM: the roots and this run's authority */
    struct buffer java_store;      /* the same as a Java key store */
    struct buffer chromium_policy; /* JSON: all but the system's roots */
    /* The same ones, each as OpenSSL's hash of its subject, then PEM after its length: 4 bytes
     * each. */
    struct buffer anchors;
    struct buffer authority; /* DER */
};

MUST_USE struct result trust_make(const char *ca_file, int roots, const struct authority *authority,
                                  struct trust *trust, struct error *err);
void trust_free(struct trust *trust);
