/* A TLS connection until its ClientHello has come: that says whether it goes on, and how. */
#include "gate/gate.h"
#include "tls-mitm/http/session.h"
#include "tls-mitm/tls/leaves.h"
#include "tls-mitm/transport/short_names.h"

void opening_deny(struct connection *connection, const char *rule, const char *reason)
{
    queue_add(&connection->wire.out, SPAN(ALERT_ACCESS_DENIED));
    wire_send(&connection->wire);
    connection_deny(connection, rule, reason);
}

static struct decision decide_name(struct connection *connection, const char *name, bool will_open,
                                   struct buffer *reason)
{
    const struct destination *destination = &connection->destination;
    const char *expected = connection->claimed_name ? connection->claimed_name : destination->name;

    if (!*expected ||
        (!connection->claimed_name && shortening_of(connection, name) == SHORTENING_IN_CLUSTER))
        expected = NULL;
    if (expected && *name && strcmp(name, expected) != 0) {
        buffer_printf(reason, "its TLS asks for another host, %s", name);
        return (struct decision){.reason = buffer_text(reason)};
    }
    if (expected && !*name && !will_open)
        return (struct decision){.reason = "its TLS names no host, so it could reach another, and "
                                           "is not to be opened"};
    if (expected || !*name)
        return (struct decision){.verdict = VERDICT_ALLOW};
    connection->claimed_name = strdup(name);
    if (!connection->claimed_name)
        return (struct decision){.reason = "the gate is out of memory"};
    return policy_decide_claimed_name(connection->proxy->policy, name, destination->port);
}

bool opening_check_name(struct connection *connection, const struct hello *hello, bool will_open)
{
    CLEANUP(buffer_free) struct buffer reason = {0};
    struct decision decision = decide_name(connection, hello->name, will_open, &reason);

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
        connection_advise(connection, "the client speaks something other than HTTP");
    connection->inspected = true;
    if (result_failed(
            wire_start_tls(&connection->wire, leaves_accept(connection->proxy->leaves,
                                                            connection_host(connection).text))))
        connection_deny(connection, NULL, "the gate cannot make a certificate for it");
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
        connection_close(connection, "it was closed before it sent anything");
    } else if (status != HELLO_WHOLE) {
        connection_deny(connection, rule_text(connection->decision.rule),
                        "what it sent is not TLS, which is all that this port allows");
    } else if (!opening_check_name(connection, &hello, must_open(connection, &hello))) {
        return;
    } else if (hello.encrypted && connection->decision.passthrough) {
        opening_deny(connection, NULL,
                     "an encrypted ClientHello could hide another host, and "
                     "'passthrough' forbids opening it");
    } else if (must_open(connection, &hello)) {
        intercept(connection, &hello);
    } else {
        relay_start(connection, hello.size);
    }
}

static void opening_release(struct connection *connection, const char *reason)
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
