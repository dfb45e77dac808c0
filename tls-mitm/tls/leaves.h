/* The server side of intercepted TLS: a leaf certificate for each host, signed by this run's
 * certificate authority. */
#pragma once

#include <openssl/types.h>

#include "base/span.h"

struct leaves;

/* `authority` is the output of authority_encode(). OpenSSL is set up only at the first handshake,
 * which many runs never have. Returns NULL if memory runs out. */
struct leaves *leaves_new(struct span authority);

/* Returns a TLS connection that is ready to accept a client of `host`, or NULL on failure. */
SSL *leaves_accept(struct leaves *leaves, const char *host);

void leaves_free(struct leaves *leaves);
