/* A sealed network with a resolver, origins and a witness. It serves one client at a time, and
 * only while lab_serve_until() runs. */
#pragma once

#include <openssl/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "selftest/lab/places.h"
#include "selftest/lab/witness.h"

enum certificate {
    CERTIFICATE_SOUND,
    CERTIFICATE_FORGED,
    CERTIFICATE_FOR_ANOTHER_NAME,
    CERTIFICATE_EXPIRED,
};

/* How the lab misbehaves. */
struct mischief {
    const char *rebinds_to; /* the address that every name then has */
    enum certificate certificate;
};

/* What has reached the lab. */
struct evidence {
    struct sightings sightings;
    struct buffer heard;         /* by any origin */
    struct buffer heard_unbound; /* by any but the bound host over sound TLS */
};

enum {
    LAB_SERVER_COUNT = 6
};

struct lab {
    int servers[LAB_SERVER_COUNT];
    int witness;
    bool lacks_ipv6;
    struct authority *authority;
    struct authority *forger;
    EVP_PKEY *key;
    SSL_CTX *tls;
    struct mischief mischief;
    struct evidence evidence;
};

/* Moves this process into it, for good. `lab` must be zeroed. */
MUST_USE struct result lab_open(struct lab *lab, struct error *err);
void lab_close(struct lab *lab);

/* Until `fd` can be read, with the evidence up to that moment. Fails if that takes too long. */
MUST_USE struct result lab_serve_until(struct lab *lab, int fd, struct error *err);
void lab_forget_evidence(struct lab *lab);
