/* The role of an HTTP connection: it runs the codecs, the filters and the origins until none of
 * them can make progress. */
#include "tls-mitm/http/session.h"

#include "tls-mitm/http/filter.h"
#include "tls-mitm/tls/failures.h"
#include "tls-mitm/tls/verifier.h"

#define HTTP2_PREFACE_START "PRI * HTTP/2.0\r\n"

void leg_attach(struct leg *leg, struct peer *peer)
{
    *leg = (struct leg){.peer = peer};
    peer->stream_count++;
}

void leg_release(struct leg *leg)
{
    if (leg->peer)
        MOVE(leg->peer)->stream_count--;
}

void leg_detach(struct leg *leg, struct stream *stream)
{
    if (leg->peer)
        leg->peer->codec->detach(leg->peer, stream);
    leg_release(leg);
}

/* Under TLS, ALPN selects the version. In plain text, HTTP/2 is recognised by its preface. Returns
 * NULL until the version is known. */
static const struct codec *client_codec(const struct wire *wire)
{
    char start[sizeof HTTP2_PREFACE_START - 1];
    struct span seen = span_bytes(start, queue_peek(&wire->in, start, sizeof start));

    if (wire_is_shaking_hands(wire))
        return NULL;
    if (wire->tls)
        return tls_agreed_on_http2(wire->tls) ? &http2_server : &http1_server;
    if (!span_starts_with(SPAN(HTTP2_PREFACE_START), seen) || wire->ended)
        return &http1_server;
    return seen.len == sizeof start ? &http2_server : NULL;
}

static bool receive_from_client(struct peer *client)
{
    bool moved = wire_receive(client->wire);

    if (!client->codec && (client->codec = client_codec(client->wire)) &&
        result_failed(client->codec->open(client)))
        client->failure = reason_template(REASON_GATE_NO_MEMORY);
    /* While netd is behind, new requests wait. Otherwise their records would overflow the channel
     * and be lost. */
    if (client->session->lingering)
        queue_clear(&client->wire->in);
    else if (client->codec && !client->failure &&
             !channel_is_congested(client->session->connection->proxy->uplink.channel))
        moved |= client->codec->decode(client);
    return moved;
}

static bool is_over(const struct stream *stream)
{
    if (!stream->client.peer || stream->broken)
        return !stream_outlasts_client(stream);
    /* An origin may answer in full and still take the rest of an upload. */
    return stream->response.sent == PROGRESS_WHOLE &&
           (!stream->origin.peer || stream_is_delivered(stream));
}

static bool find_origin(struct session *session, struct stream *stream)
{
    /* While the request waited, or during an earlier attempt, its secret may have expired or been
     * revoked. */
    if (stream->has_waited)
        filters_review(stream);
    stream->has_waited = true;
    return stream_is_halted(stream) || origins_assign(session, stream);
}

static bool advance_stream(struct session *session, struct stream *stream)
{
    bool moved = !stream_is_halted(stream) && filters_run(stream);

    if (stream->arena.failed && !stream->broken)
        stream_break(stream, reason_of(REASON_GATE_NO_MEMORY));
    if (stream->response.cut_short && !moved && stream->response.output.len == 0 &&
        wire_is_flushed(session->client.wire))
        stream_break(stream, reason_of(REASON_NONE));
    if (stream_is_halted(stream) && (stream->origin.peer || stream->request.input.len)) {
        leg_detach(&stream->origin, stream);
        queue_clear(&stream->request.input);
        moved = true;
    }
    if (is_over(stream)) {
        stream_finish(stream);
        return true;
    }
    if (stream_waits_for_origin(stream))
        moved |= find_origin(session, stream);
    return moved;
}

static bool step(struct session *session)
{
    struct peer *client = &session->client;
    bool moved = receive_from_client(client);

    moved |= origins_receive(session);
    for (struct stream *stream = TAILQ_FIRST(&session->streams), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, link);
        moved |= advance_stream(session, stream);
    }
    moved |= origins_encode(session);
    if (client->codec && !client->failure)
        moved |= client->codec->encode(client);
    return moved;
}

/* Shuts down sending, and discards input until the client closes. Closing a socket with unread
 * bytes would send a reset, which could destroy the last reply. */
static void linger(struct session *session)
{
    session->lingering = true;
    session->client.wire->finishing = true;
    origins_park(session);
    origins_close_all(session);
    connection_set_timeout(session->connection, HANDSHAKE_TIMEOUT_MS);
}

static bool outlasts_client(const struct session *session)
{
    const struct stream *stream;

    if (session->connection->proxy->refreshes_under_way == 0)
        return false;
    TAILQ_FOREACH (stream, &session->streams, link)
        if (stream_outlasts_client(stream))
            return true;
    return false;
}

static void session_advance(struct connection *connection)
{
    struct session *session = connection->state;
    struct peer *client = &session->client;
    struct wire *wire = client->wire;
    uint64_t sent_before = wire->bytes_out;
    bool active = false;

    for (bool moved = true; moved; active |= moved) {
        while (step(session))
            active = true;
        /* A failure must end in a reset alone. A FIN before it could make a cut reply look
         * complete. */
        moved = client->is_draining && !client->failure && client->stream_count == 0 &&
                !session->lingering && !outlasts_client(session);
        if (moved)
            linger(session);
        moved |= origins_send(session);
        moved |= wire_send(wire);
    }
    if (session->lingering ? wire->bytes_out != sent_before : active && client->codec)
        connection_set_timeout(connection,
                               session->lingering ? HANDSHAKE_TIMEOUT_MS : IDLE_TIMEOUT_MS);
    if (outlasts_client(session)) {
        /* The client waits too, so that nothing that it does can end the connection. */
        wire_hand_over(wire, connection);
        origins_watch(session);
    } else if (tls_client_has_given_up(connection)) {
        tls_end_given_up(connection);
    } else if (client->misbehaved) {
        connection_deny(connection, NULL,
                        reason_with(REASON_HTTP2_BAD_CONNECTION, client->failure));
    } else if (client->failure || (wire->fault && !session->lingering)) {
        connection_abort(connection, reason_with(REASON_CONNECTION_FAILED,
                                                 client->failure ? client->failure : wire->fault));
    } else if (wire->finished && wire->ended && client->stream_count == 0) {
        connection_close(connection, reason_of(REASON_NONE));
    } else {
        wire_watch(wire);
        origins_watch(session);
    }
}

static void session_tick(struct connection *connection)
{
    struct peer *client = &((struct session *)connection->state)->client;

    /* Either call may end the connection, so only one is made in each tick. */
    if (client->codec && client->codec->tick && client->codec->tick(client))
        connection_advance(connection);
    else
        origins_expire(connection->state);
}

static void session_review(struct connection *connection)
{
    struct session *session = connection->state;
    struct stream *stream;

    TAILQ_FOREACH (stream, &session->streams, link)
        filters_review(stream);
    session_advance(connection);
}

/* A client that has received a successful reply may exit while its upload is still on the way. */
static bool session_is_delivering(const struct connection *connection)
{
    const struct session *session = connection->state;
    const struct stream *stream;

    TAILQ_FOREACH (stream, &session->streams, link)
        if (stream->response.sent == PROGRESS_WHOLE && stream->response.head.status < 300 &&
            stream->origin.peer && !stream->upgraded)
            return true;
    return false;
}

static void session_release(struct connection *connection, struct reason reason)
{
    struct session *session = connection->state;

    /* Park before the streams end. Afterwards, an origin with a cancelled request would look
     * idle. */
    origins_park(session);
    for (struct stream *stream = TAILQ_FIRST(&session->streams), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, link);
        if (stream->response.sent != PROGRESS_WHOLE)
            stream_break(stream, reason);
        stream_finish(stream);
    }
    origins_close_all(session);
    if (session->client.codec)
        session->client.codec->close(&session->client);
    blocking_records_free(session);
    free(session);
}

void session_start(struct connection *connection)
{
    static const struct connection_role role = {.advance = session_advance,
                                                .tick = session_tick,
                                                .review = session_review,
                                                .is_delivering = session_is_delivering,
                                                .release = session_release};
    struct session *session = calloc(1, sizeof *session);

    if (!session) {
        connection_abort(connection, reason_of(REASON_GATE_NO_MEMORY));
        return;
    }
    session->connection = connection;
    session->client = (struct peer){.session = session, .wire = &connection->wire};
    TAILQ_INIT(&session->streams);
    connection->established = true;
    connection_set_role(connection, &role, session);
    session_advance(connection);
}
