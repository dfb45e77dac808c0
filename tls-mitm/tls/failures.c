/* Turns failed TLS handshakes into advice for the user. */
#include "tls-mitm/tls/failures.h"

#include <openssl/ssl.h>

#include "base/clock.h"
#include "tls-mitm/tls/verifier.h"

enum {
    /* A client that hangs up later than this had only opened the connection in advance. */
    REJECTION_WITHIN_MS = 5000
};

bool tls_client_has_given_up(const struct connection *connection)
{
    const struct wire *wire = &connection->wire;

    if (!wire->tls || !wire->ended)
        return false;
    /* Node, and most clients that pin certificates, check the certificate only after the
     * handshake. */
    return wire_is_shaking_hands(wire) ||
           (wire->bytes_in == 0 && clock_ms() - connection->started_ms < REJECTION_WITHIN_MS);
}

void tls_end_given_up(struct connection *connection)
{
    const struct wire *wire = &connection->wire;
    const char *fault = wire->fault ? wire->fault : "it hung up";

    if (wire_is_shaking_hands(wire)) {
        connection_advise(connection, reason_with(REASON_ADVICE_CLIENT_HANDSHAKE, fault));
        connection_abort(connection, reason_with(REASON_CLIENT_HANDSHAKE_FAILED, fault));
    } else {
        connection_advise(connection, reason_of(REASON_ADVICE_CLIENT_HUNG_UP));
        connection_abort(connection, reason_of(REASON_CERTIFICATE_REJECTED));
    }
}

void tls_explain_origin(struct connection *connection, const struct wire *origin,
                        const char **failure)
{
    /* This is checked even without a failure: nginx completes the handshake and then answers
     * 400. */
    if (tls_lacks_client_certificate(origin->tls)) {
        connection_advise(connection, reason_of(REASON_ADVICE_CLIENT_CERTIFICATE));
        if (*failure && origin->bytes_in == 0)
            *failure = "it wants a client certificate; list the host under 'passthrough'";
    } else if (*failure && SSL_get_verify_result(origin->tls) != X509_V_OK) {
        connection_advise(connection, reason_with(REASON_ADVICE_ORIGIN_CERTIFICATE, *failure));
    } else if (*failure && wire_is_shaking_hands(origin)) {
        connection_advise(connection, reason_with(REASON_ADVICE_ORIGIN_HANDSHAKE, *failure));
    }
}
