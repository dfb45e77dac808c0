/* A sealed network with a resolver, origins and a witness. It serves one client at a time, and
 * only while lab_serve_until() runs. */
#pragma once

#include <openssl/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "selftest/lab/hosts.h"
#include "selftest/lab/witness.h"

enum origin_certificate {
    CERTIFICATE_VALID,
    CERTIFICATE_FORGED,
    CERTIFICATE_FOR_ANOTHER_NAME,
    CERTIFICATE_EXPIRED,
};

/* How the lab misbehaves. */
struct lab_faults {
    const char *rebinds_to; /* if set, every name resolves to this address */
    enum origin_certificate certificate;
};

/* What has reached the lab. */
struct lab_evidence {
    struct packet_counts packets;
    struct buffer heard;         /* the bytes that any origin received */
    struct buffer heard_unbound; /* those that did not go to the bound host over valid TLS */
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
    struct lab_faults faults;
    struct lab_evidence evidence;
};

/* Moves this process into a new lab, which it can never leave. `lab` must be zeroed. */
MUST_USE struct result lab_open(struct lab *lab, struct error *err);
void lab_close(struct lab *lab);

/* Serves clients and collects evidence until `fd` is readable. Fails if that takes too long. */
MUST_USE struct result lab_serve_until(struct lab *lab, int fd, struct error *err);
void lab_clear_evidence(struct lab *lab);
