/* Recognises the clients and origins that cannot work through opened TLS, and tells the user. */
#pragma once

#include "tls-mitm/transport/connection.h"

/* The handshake failed, or the client hung up right after it, having sent nothing. */
bool tls_client_has_given_up(const struct connection *connection);
/* Frees the connection. */
void tls_end_given_up(struct connection *connection);

/* For each turn of a connection to an origin. `failure` is why that ends, or NULL, and may be
 * replaced with a better reason. */
void tls_explain_origin(struct connection *connection, const struct wire *origin,
                        const char **failure);
