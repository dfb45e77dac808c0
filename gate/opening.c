/* A TLS connection until its ClientHello has come: that says whether it goes on, and how. */
#include "gate/gate.h"
#include "tls-mitm/http/session.h"
#include "tls-mitm/tls/leaves.h"
#include "tls-mitm/transport/short_names.h"

void opening_deny(struct connection *connection, const char *rule, struct reason reason)
{
    queue_add(&connection->wire.out, SPAN(ALERT_ACCESS_DENIED));
    wire_send(&connection->wire);
    connection_deny(connection, rule, reason);
}

static struct decision decide_name(struct connection *connection, const char *name, bool will_open)
{
    const struct destination *destination = &connection->destination;
    const char *expected = connection->claimed_name ? connection->claimed_name : destination->name;

    if (!*expected ||
        (!connection->claimed_name && shortening_of(connection, name) == SHORTENING_IN_CLUSTER))
        expected = NULL;
    if (expected && *name && strcmp(name, expected) != 0)
        return (struct decision){.reason = reason_with(REASON_SNI_MISMATCH, name)};
    if (expected && !*name && !will_open)
        return (struct decision){.reason = reason_of(REASON_SNI_MISSING)};
    if (expected || !*name)
        return (struct decision){.verdict = VERDICT_ALLOW};
    connection->claimed_name = strdup(name);
    if (!connection->claimed_name)
        return (struct decision){.reason = reason_of(REASON_GATE_NO_MEMORY)};
    return policy_decide_claimed_name(connection->proxy->policy, name, destination->port);
}

bool opening_check_name(struct connection *connection, const struct hello *hello, bool will_open)
{
    struct decision decision = decide_name(connection, hello->name, will_open);

    if (!decision_passes(decision))
        opening_deny(connection, rule_text(decision.rule), decision.reason);
    return decision_passes(decision);
}

/* A server may send a hello without a name, or with an encrypted one, to another host. Opened,
 * either can reach this host alone. A browser's dummy encryption looks like the real thing. */
static bool must_open(const struct connection *connection, const struct hello *hello)
{
    bool hides_name = hello->encrypted || (connection->destination.name[0] && !hello->name[0]);

    return connection->decision.inspect || (hides_name && !connection->decision.passthrough);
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

static void opening_advance(struct connection *connection)
{
    struct wire *wire = &connection->wire;
    struct hello hello;

    wire_receive(wire);

    enum hello_status status = hello_read(&wire->in, &hello);

    if (status == HELLO_INCOMPLETE && !wire->ended) {
        wire_watch(wire);
    } else if (wire->in.len == 0) {
        /* A client that tries both address families drops the slower. That is no denial. */
        connection->established = true;
        connection_close(connection, reason_of(REASON_CLOSED_UNUSED));
    } else if (status != HELLO_WHOLE) {
        connection_deny(connection, rule_text(connection->decision.rule),
                        reason_of(REASON_NOT_TLS));
    } else if (!opening_check_name(connection, &hello, must_open(connection, &hello))) {
        return;
    } else if (hello.encrypted && connection->decision.passthrough) {
        opening_deny(connection, NULL, reason_of(REASON_ENCRYPTED_HELLO));
    } else if (must_open(connection, &hello)) {
        intercept(connection, &hello);
    } else {
        relay_start(connection, hello.size);
    }
}

static void opening_release(struct connection *connection, struct reason reason)
{
    (void)connection, (void)reason;
}

void opening_start(struct connection *connection)
{
    static const struct role role = {
        .advance = opening_advance, .release = opening_release, .awaits_hello = true};

    connection_assume(connection, &role, NULL);
    wire_probe(&connection->wire);
    opening_advance(connection);
}
