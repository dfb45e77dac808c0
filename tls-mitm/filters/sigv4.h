/* The AWS part of the swap: a request that was signed with placeholders is signed again. */
#pragma once

#include <openssl/types.h>

#include "tls-mitm/filters/credentials.h"

/* The state of one request's signature. It starts zeroed. */
struct sigv4_signing {
    struct queue held; /* the body, while it is being hashed */
    EVP_MD_CTX *hasher;
    struct span payload_hash;
};

/* Returns whether the credential is a signature that was made with the sandbox's placeholders. */
bool sigv4_is_ours(const struct stream *stream, const struct credential *credential);
/* Returns whether the request is signed for one of the binding's services and regions. */
bool sigv4_is_within(const struct stream *stream, const struct binding *binding);

/* Returns false while the request must wait for its body, and after it is denied. */
bool sigv4_hash_body(struct stream *stream, struct sigv4_signing *signing);
void sigv4_sign_again(struct stream *stream, const struct lease *secret_key,
                      struct sigv4_signing *signing);

void sigv4_signing_free(struct sigv4_signing *signing);

/* Returns whether the client signed this header, so that changing it would break the client's own
 * signature. */
bool sigv4_covers(const struct stream *stream, const char *header);
