/* Our side of the sandbox's TLS: a certificate for each host, signed by this run's authority. */
#pragma once

#include <openssl/types.h>

#include "base/span.h"

struct leaves;

/* `authority` is as authority_encode() wrote it. Nothing is set up until the first handshake, which
 * many runs never have. NULL without memory. */
struct leaves *leaves_new(struct span authority);

/* Ready to accept a client that asks for `host`. NULL on failure. */
SSL *leaves_accept(struct leaves *leaves, const char *host);

void leaves_free(struct leaves *leaves);
