/* Our side of an origin's TLS, which is always verified. */
#pragma once

#include <openssl/types.h>

#include "base/span.h"

struct verifier;

/* Borrows `roots`, a mapped file of PEM. They are parsed only as origins call for them. NULL
 * without memory. */
struct verifier *verifier_new(struct span roots);

/* Ready to connect to `host`, a name or an address. NULL on failure. */
SSL *verifier_connect(struct verifier *verifier, const char *host, bool offer_http2);

bool tls_agreed_on_http2(const SSL *tls);
/* The origin asked for a client certificate, which only the sandbox could have. */
bool tls_lacks_client_certificate(const SSL *tls);
