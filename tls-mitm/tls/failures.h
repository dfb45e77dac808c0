/* Recognises the clients and origins that cannot work with intercepted TLS, and tells the user. */
#pragma once

#include "tls-mitm/transport/connection.h"

/* Returns whether the handshake failed, or the client hung up right after it without sending
 * anything. */
bool tls_client_has_given_up(const struct connection *connection);
/* Advises the user about such a client, and frees the connection. */
void tls_end_given_up(struct connection *connection);

/* Call it after each turn of a connection to an origin. `*failure` is why that connection ends, or
 * NULL. It may be replaced with a more helpful text. */
void tls_explain_origin(struct connection *connection, const struct wire *origin,
                        const char **failure);
