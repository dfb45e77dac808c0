/* The swap's part for AWS: a request that was signed with the placeholders is signed again. */
#pragma once

#include <openssl/types.h>

#include "tls-mitm/filters/credentials.h"

/* Starts as zeros. */
struct signing {
    struct queue held; /* the body, while it is being hashed */
    EVP_MD_CTX *hasher;
    struct span payload_hash;
};

/* It is a signature that was made with our placeholders. */
bool sigv4_is_ours(const struct stream *stream, const struct credential *credential);
/* The request is signed for one of the binding's services and regions. */
bool sigv4_is_within(const struct stream *stream, const struct binding *binding);

/* False while the request must wait for its body, or once it is refused. */
bool sigv4_hash_body(struct stream *stream, struct signing *signing);
void sigv4_sign_again(struct stream *stream, const struct lease *secret_key,
                      struct signing *signing);

void signing_free(struct signing *signing);

/* The client signed this header, so a change to it would void a signature that is its own. */
bool sigv4_covers(const struct stream *stream, const char *header);
