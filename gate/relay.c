/* Relays bytes in both directions without interpreting them: raw TCP, and TLS that is not
 * intercepted. */
#include "gate/exposure.h"
#include "gate/gate.h"
#include "tls-mitm/transport/dial.h"

/* A server may ask for a second ClientHello, which could name another host than the first. */
enum hello_watch {
    WATCH_NOTHING,
    WATCH_SERVER_HELLO,
    WATCH_SECOND_HELLO,
};

struct tcp_relay {
    struct dial dial;
    struct wire origin;
    enum hello_watch watch;
    bool is_tls;
    struct raw_exposure exposure;
    size_t bytes_cleared; /* how many more client bytes may pass while a hello is awaited */
};

/* Before its second ClientHello, a client may send records of other types. They pass one by one.
 * Returns false after ending the connection. */
static bool check_second_hello(struct connection *connection, struct tcp_relay *relay)
{
    struct queue *in = &connection->wire.in;
    uint8_t header[TLS_RECORD_HEADER_SIZE];
    struct hello hello;

    if (relay->bytes_cleared || in->len == 0)
        return true;
    if (queue_peek(in, header, sizeof header) == sizeof header &&
        header[0] != TLS_RECORD_HANDSHAKE) {
        relay->bytes_cleared = sizeof header + (size_t)(header[3] << 8 | header[4]);
        return true;
    }

    enum hello_status status = in->len < sizeof header ? HELLO_INCOMPLETE : hello_read(in, &hello);

    if (status == HELLO_INCOMPLETE && !connection->wire.ended)
        return true;
    if (status != HELLO_WHOLE || hello.encrypted) {
        connection_deny(connection, NULL, reason_of(REASON_BAD_SECOND_HELLO));
        return false;
    }
    relay->watch = WATCH_NOTHING;
    return tls_hello_check_name(connection, &hello, TLS_RELAYED);
}

static bool forward(struct wire *from, struct wire *to, size_t len)
{
    if (len == from->in.len)
        queue_move(&from->in, &to->out);
    else
        queue_move_some(&from->in, &to->out, len);
    to->finishing = from->ended && !from->fault && from->in.len == 0;
    return wire_send(to) || len;
}

/* Forwards the client's next `len` bytes, after searching them for real secret values. Returns
 * false after ending the connection. */
static bool search_and_forward(struct connection *connection, struct tcp_relay *relay, size_t len)
{
    struct queue *in = &connection->wire.in;

    for (struct span bytes; (bytes = span_first(queue_front(in), len)).len; len -= bytes.len) {
        if (!raw_exposure_lets_pass(&relay->exposure, connection, bytes))
            return false;
        queue_move_some(in, &relay->origin.out, bytes.len);
    }
    return true;
}

/* Moves bytes in both directions once. Returns false after ending the connection. */
static bool relay_once(struct connection *connection, struct tcp_relay *relay, bool *moved)
{
    struct wire *client = &connection->wire;
    struct wire *origin = &relay->origin;

    *moved = wire_receive(client);
    *moved |= wire_receive(origin);
    if (relay->watch == WATCH_SERVER_HELLO &&
        (origin->in.len >= SERVER_HELLO_START_SIZE || origin->ended))
        relay->watch = hello_is_retry_request(&origin->in) ? WATCH_SECOND_HELLO : WATCH_NOTHING;
    if (relay->watch == WATCH_SECOND_HELLO && !check_second_hello(connection, relay))
        return false;

    size_t up = origin->out.len < BACKLOG_MAX ? client->in.len : 0;
    size_t down =
        client->out.len < BACKLOG_MAX && relay->watch != WATCH_SERVER_HELLO ? origin->in.len : 0;

    if (relay->watch != WATCH_NOTHING) {
        up = up < relay->bytes_cleared ? up : relay->bytes_cleared;
        relay->bytes_cleared -= up;
    }

    struct limit_refusal refusal =
        budget_take_upload(&connection->budget, connection_spender(connection), up);

    if (up && refusal.reason) {
        connection_deny(connection, refusal.rule, reason_of(refusal.reason));
        return false;
    }
    if (!relay->is_tls && !search_and_forward(connection, relay, up))
        return false;
    *moved |= forward(client, origin, relay->is_tls ? up : 0) || up;
    *moved |= forward(origin, client, down);
    return true;
}

static void end_failed_dial(struct connection *connection, const struct tcp_relay *relay)
{
    /* netd has already recorded the reason. */
    if (relay->is_tls && relay->dial.outcome != OUTCOME_FAILED) {
        queue_add(&connection->wire.out, SPAN(ALERT_ACCESS_DENIED));
        wire_send(&connection->wire);
    }
    connection_abort(connection, dial_reason(&relay->dial));
}

/* A broken connection ends the relay only after the bytes that it sent have been delivered. */
static bool has_broken(const struct wire *wire, const struct wire *other)
{
    return wire->fault && wire->ended &&
           (other->finished || (wire->in.len == 0 && wire_is_flushed(other)));
}

static void relay_advance(struct connection *connection)
{
    struct tcp_relay *relay = connection->state;
    struct wire *client = &connection->wire;
    struct wire *origin = &relay->origin;

    if (!relay->dial.answered) {
        wire_receive(client);
        wire_watch(client);
        if (client->fault)
            connection_abort(connection, reason_with(REASON_CONNECTION_FAILED, client->fault));
        return;
    }
    if (relay->dial.outcome != OUTCOME_OK) {
        end_failed_dial(connection, relay);
        return;
    }
    for (bool moved = true; moved;)
        if (!relay_once(connection, relay, &moved))
            return;
    connection_set_timeout(connection, IDLE_TIMEOUT_MS);
    if (has_broken(client, origin) || has_broken(origin, client)) {
        connection_abort(connection, reason_with(REASON_CONNECTION_FAILED,
                                                 client->fault ? client->fault : origin->fault));
    } else if (client->finished && origin->finished) {
        connection_close(connection, reason_of(REASON_NONE));
    } else {
        wire_watch(client);
        wire_watch(origin);
    }
}

static bool relay_is_delivering(const struct connection *connection)
{
    const struct tcp_relay *relay = connection->state;

    return connection->wire.in.len || !wire_is_flushed(&relay->origin);
}

static void relay_release(struct connection *connection, struct reason reason)
{
    struct tcp_relay *relay = connection->state;

    dial_release(&relay->dial);
    wire_close(&relay->origin, reason.code == REASON_NONE ? WIRE_ORDERLY : WIRE_RESET);
    raw_exposure_free(&relay->exposure);
    free(relay);
}

void relay_start(struct connection *connection, size_t hello_size)
{
    static const struct connection_role role = {
        .advance = relay_advance, .is_delivering = relay_is_delivering, .release = relay_release};
    /* The requests inside relayed TLS cannot be counted, so the connection counts as one
     * request. */
    struct limit_refusal refusal =
        hello_size ? budget_take_request(&connection->budget, connection_spender(connection))
                   : (struct limit_refusal){0};

    if (refusal.reason) {
        deny_with_tls_alert(connection, refusal.rule, reason_of(refusal.reason));
        return;
    }

    struct tcp_relay *relay = calloc(1, sizeof *relay);

    if (!relay) {
        connection_deny(connection, NULL, reason_of(REASON_GATE_NO_MEMORY));
        return;
    }
    relay->is_tls = hello_size;
    relay->watch = hello_size ? WATCH_SERVER_HELLO : WATCH_NOTHING;
    relay->bytes_cleared = hello_size;
    connection_set_role(connection, &role, relay);
    connection_set_timeout(connection, IDLE_TIMEOUT_MS); /* netd has its own timeout for the dial */
    dial_start(&relay->dial, connection, &relay->origin, NULL);
    relay_advance(connection);
}
