/* AWS Signature Version 4, in the Authorization header. */
#pragma once

#include "vault/lease.h"

#define SIGV4_ALGORITHM "AWS4-HMAC-SHA256"

/* What a client's Authorization header says. */
struct sigv4_claim {
    struct span key_id;
    struct span region;
    struct span service;
    struct span signed_headers; /* separated by ';' */
};

bool sigv4_parse(struct span authorization, struct sigv4_claim *claim);

struct sigv4_header {
    struct span name;
    struct span value;
};

struct sigv4_request {
    struct span method;
    struct span target;
    bool path_as_is;                    /* S3 neither tidies a path nor encodes it a second time */
    const struct sigv4_header *headers; /* those to sign, in their order in the request */
    size_t header_count;
    struct span payload_hash;
    struct span time; /* such as 20150830T123600Z */
    struct span region;
    struct span service;
};

/* Adds the value of the Authorization header. */
void sigv4_sign(const struct sigv4_request *request, const struct lease *key_id,
                const struct lease *secret_key, struct buffer *out);
