/* The role of a TLS connection until its ClientHello has arrived. The ClientHello decides whether
 * the connection is denied, intercepted or relayed. */
#include "gate/gate.h"
#include "tls-mitm/http/session.h"
#include "tls-mitm/tls/leaves.h"
#include "tls-mitm/transport/short_names.h"

void deny_with_tls_alert(struct connection *connection, const char *rule, struct reason reason)
{
    queue_add(&connection->wire.out, SPAN(ALERT_ACCESS_DENIED));
    wire_send(&connection->wire);
    connection_deny(connection, rule, reason);
}

static struct decision decide_name(struct connection *connection, const char *name,
                                   enum tls_handling handling)
{
    const struct destination *destination = &connection->destination;
    const char *expected = connection->claimed_name ? connection->claimed_name : destination->name;

    if (!*expected ||
        (!connection->claimed_name && shortening_of(connection, name) == SHORTENING_IN_CLUSTER))
        expected = NULL;
    if (expected && *name && strcmp(name, expected) != 0)
        return (struct decision){.reason = reason_with(REASON_SNI_MISMATCH, name)};
    if (expected && !*name && handling == TLS_RELAYED)
        return (struct decision){.reason = reason_of(REASON_SNI_MISSING)};
    if (expected || !*name)
        return (struct decision){.verdict = VERDICT_ALLOW};
    connection->claimed_name = strdup(name);
    if (!connection->claimed_name)
        return (struct decision){.reason = reason_of(REASON_GATE_NO_MEMORY)};
    return policy_decide_claimed_name(connection->proxy->policy, name, destination->port);
}

bool tls_hello_check_name(struct connection *connection, const struct hello *hello,
                          enum tls_handling handling)
{
    struct decision decision = decide_name(connection, hello->name, handling);

    if (!decision_passes(decision))
        deny_with_tls_alert(connection, rule_text(decision.rule), decision.reason);
    return decision_passes(decision);
}

/* A server could route a ClientHello without a name, or with an encrypted name, to another host.
 * Interception prevents that. The dummy encryption that browsers send (GREASE) looks like real
 * encryption, so it is treated the same way. */
static enum tls_handling handling_of(const struct connection *connection, const struct hello *hello)
{
    bool hides_name = hello->encrypted || (connection->destination.name[0] && !hello->name[0]);

    if (connection->decision.inspect || (hides_name && !connection->decision.passthrough))
        return TLS_INTERCEPTED;
    return TLS_RELAYED;
}

static void intercept(struct connection *connection, const struct hello *hello)
{
    if (hello->lacks_http)
        connection_advise(connection, reason_of(REASON_ADVICE_NOT_HTTP));
    connection->inspected = true;
    if (result_failed(
            wire_start_tls(&connection->wire, leaves_accept(connection->proxy->leaves,
                                                            connection_host(connection).text))))
        connection_deny(connection, NULL, reason_of(REASON_NO_CERTIFICATE));
    else
        session_start(connection);
}

static void tls_hello_advance(struct connection *connection)
{
    struct wire *wire = &connection->wire;
    struct hello hello;

    wire_receive(wire);

    enum hello_status status = hello_read(&wire->in, &hello);

    if (status == HELLO_INCOMPLETE && !wire->ended) {
        wire_watch(wire);
    } else if (wire->in.len == 0) {
        /* A client that tries both address families drops the slower connection. That is not a
         * denial. */
        connection_close_unused(connection);
    } else if (status != HELLO_WHOLE) {
        connection_deny(connection, rule_text(connection->decision.rule),
                        reason_of(REASON_NOT_TLS));
    } else if (!tls_hello_check_name(connection, &hello, handling_of(connection, &hello))) {
        return;
    } else if (hello.encrypted && connection->decision.passthrough) {
        deny_with_tls_alert(connection, NULL, reason_of(REASON_ENCRYPTED_HELLO));
    } else if (handling_of(connection, &hello) == TLS_INTERCEPTED) {
        intercept(connection, &hello);
    } else {
        relay_start(connection, hello.size);
    }
}

static void tls_hello_release(struct connection *connection, struct reason reason)
{
    (void)connection, (void)reason;
}

void tls_hello_start(struct connection *connection)
{
    static const struct connection_role role = {
        .advance = tls_hello_advance, .release = tls_hello_release, .awaits_hello = true};

    connection_set_role(connection, &role, NULL);
    wire_probe(&connection->wire);
    tls_hello_advance(connection);
}
