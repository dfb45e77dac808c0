/* The client side of intercepted TLS. An origin's certificate is always verified. */
#pragma once

#include <openssl/types.h>

#include "base/span.h"

struct verifier;

/* Borrows `roots`, a mapped file of PEM certificates. Returns NULL if memory runs out. */
struct verifier *verifier_new(struct span roots);

/* Returns a TLS connection that is ready to connect to `host`, which is a name or an address.
 * Returns NULL on failure. */
SSL *verifier_connect(struct verifier *verifier, const char *host, bool offer_http2);

bool tls_agreed_on_http2(const SSL *tls);
/* Returns whether the origin asked for a client certificate, which only the sandbox could have. */
bool tls_lacks_client_certificate(const SSL *tls);
