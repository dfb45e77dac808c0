#include "tls-mitm/tls/failures.h"

#include <openssl/ssl.h>

#include "base/clock.h"
#include "tls-mitm/tls/verifier.h"

enum {
    /* A client that hangs up later had only opened a connection in advance. */
    REJECTION_WITHIN_MS = 5000
};

bool tls_client_has_given_up(const struct connection *connection)
{
    const struct wire *wire = &connection->wire;

    if (!wire->tls || !wire->ended)
        return false;
    /* Node, and most clients that pin, look at the certificate only after the handshake. */
    return wire_is_shaking_hands(wire) ||
           (wire->bytes_in == 0 && clock_ms() - connection->started_ms < REJECTION_WITHIN_MS);
}

void tls_end_given_up(struct connection *connection)
{
    CLEANUP(buffer_free) struct buffer reason = {0};
    const struct wire *wire = &connection->wire;

    if (wire_is_shaking_hands(wire))
        buffer_printf(&reason, "the client's handshake with keyweir failed (%s)",
                      wire->fault ? wire->fault : "it hung up");
    else
        buffer_printf(&reason, "the client hung up once it had seen keyweir's certificate");
    connection_advise(connection, "%s; it may pin certificates, or not read $SSL_CERT_FILE",
                      buffer_text(&reason));
    buffer_printf(&reason, "; if it pins certificates, list the host under 'passthrough'");
    connection_abort(connection, buffer_text(&reason));
}

void tls_explain_origin(struct connection *connection, const struct wire *origin,
                        const char **failure)
{
    /* Also without a failure: nginx, for one, ends the handshake well and then answers 400. */
    if (tls_lacks_client_certificate(origin->tls)) {
        connection_advise(connection, "the origin asks for a client certificate, and one that the "
                                      "sandbox has cannot reach it through opened TLS");
        if (*failure && origin->bytes_in == 0)
            *failure = "it wants a client certificate; list the host under 'passthrough'";
    } else if (*failure && SSL_get_verify_result(origin->tls) != X509_V_OK) {
        connection_advise(connection,
                          "the origin's certificate was refused (%s); a private authority belongs "
                          "in upstream.ca_file of the host configuration",
                          *failure);
    } else if (*failure && wire_is_shaking_hands(origin)) {
        connection_advise(connection, "keyweir's handshake with the origin failed (%s)", *failure);
    }
}
