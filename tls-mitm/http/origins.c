/* A session's connections to its origin. Each is dialled when a request needs it, and then
 * reused. */
#include "tls-mitm/http/session.h"

#include "tls-mitm/tls/failures.h"
#include "tls-mitm/tls/verifier.h"

enum {
    /* After this long, a NAT or firewall on the way may have dropped the connection silently. */
    UNUSED_MAX_MS = 90 * 1000,
    ORIGINS_MAX = 32,
};

void origin_leave(struct origin *origin)
{
    struct connection *connection = MOVE(origin->peer.session)->connection;

    if (origin->has_slot) {
        budget_adjust_connections(&connection->budget, -1);
        connection->slots--;
    }
    origin->has_slot = false;
    pool_forget(origin);
    LIST_REMOVE(origin, link);
}

void origin_free(struct origin *origin, enum wire_end how)
{
    if (origin->peer.codec)
        origin->peer.codec->close(&origin->peer);
    if (origin->peer.codec && how == WIRE_ORDERLY) {
        origin->wire.finishing = true;
        wire_send(&origin->wire);
    }
    wire_close(&origin->wire, how);
    free(origin);
}

static void origin_close(struct session *session, struct origin *origin, const char *failure)
{
    struct stream *stream;

    TAILQ_FOREACH (stream, &session->streams, link)
        if (stream->origin.peer == &origin->peer) {
            leg_release(&stream->origin);
            stream_lose_origin(stream, REQUEST_MAYBE_PROCESSED,
                               failure ? failure : "the connection was closed");
        }
    if (origin->pooled)
        origin_free(origin->pooled, WIRE_ORDERLY);
    dial_release(&origin->dial);
    origin_leave(origin);
    origin_free(origin, failure ? WIRE_RESET : WIRE_ORDERLY);
}

static void refuse_waiting(struct session *session, const struct origin *origin)
{
    const struct dial *dial = &origin->dial;
    struct stream *stream;

    TAILQ_FOREACH (stream, &session->streams, link) {
        if (!stream_waits_for_origin(stream))
            continue;
        if (dial->outcome == OUTCOME_DENIED || dial->outcome == OUTCOME_LIMITED)
            stream_deny(stream, dial->outcome == OUTCOME_DENIED ? 403 : 429, dial->rule,
                        dial_reason(dial));
        else if (dial->outcome != OUTCOME_OK)
            stream_fail(stream, dial_reason(dial));
        else
            stream_fail(stream, reason_with(REASON_ORIGIN_TLS_FAILED, origin->peer.failure));
    }
}

static void replace_with_pooled(struct session *session, struct origin *origin)
{
    struct origin *pooled = MOVE(origin->pooled);

    pooled->peer.session = session;
    pooled->has_slot = origin->has_slot;
    pooled->used_ms = origin->used_ms;
    origin->has_slot = false;
    origin->peer.is_draining = true;
    session->origin_lacks_http2 |= pooled->peer.codec == &http1_client;
    LIST_INSERT_HEAD(&session->origins, pooled, link);
    wire_hand_over(&pooled->wire, session->connection);
    /* While the gate waited for netd, the origin may have closed the connection or sent GOAWAY. */
    wire_probe(&pooled->wire);
    pooled->peer.is_draining =
        pooled->peer.codec == &http1_client && (pooled->wire.ended || pooled->wire.in.len);
    pooled->peer.codec->decode(&pooled->peer);
}

/* Takes a dialled connection through its handshake, to the choice of a codec. */
static bool establish(struct session *session, struct origin *origin)
{
    struct connection *connection = session->connection;
    struct peer *peer = &origin->peer;
    struct wire *wire = &origin->wire;

    if (origin->dial.outcome != OUTCOME_OK) {
        peer->failure = "the dial failed"; /* the waiting streams get the dial's own reason */
        return true;
    }
    if (origin->dial.uses_pooled) {
        replace_with_pooled(session, origin);
        return true;
    }
    if (origin->pooled)
        origin_free(MOVE(origin->pooled), WIRE_ORDERLY);
    if (connection->inspected && !wire->tls) {
        origin->used_ms = connection->proxy->now_ms;
        if (result_failed(wire_start_tls(wire, verifier_connect(connection->proxy->verifier,
                                                                connection_host(connection).text,
                                                                !origin->http1_only))))
            peer->failure = "out of memory";
        return true;
    }

    bool moved = wire_receive(wire);

    if (wire_is_shaking_hands(wire)) {
        peer->failure = wire->fault;
        return moved;
    }

    peer->is_proxy = origin->dial.is_for_request;
    origin->http1_only |= peer->is_proxy;
    session->origin_lacks_http2 |= peer->is_proxy;

    bool http2 = wire->tls ? tls_agreed_on_http2(wire->tls)
                           : session->client.codec == &http2_server && !origin->http1_only;

    session->origin_lacks_http2 |= !http2 && !origin->http1_only;
    peer->codec = http2 ? &http2_client : &http1_client;
    if (result_failed(peer->codec->open(peer)))
        peer->failure = "out of memory";
    return true;
}

static bool is_awaited(const struct session *session, const struct origin *origin)
{
    const struct stream *stream;

    TAILQ_FOREACH (stream, &session->streams, link)
        if (stream->number == origin->dialed_for)
            return stream_waits_for_origin(stream);
    return false;
}

bool origins_receive(struct session *session)
{
    bool moved = false;

    for (struct origin *origin = LIST_FIRST(&session->origins), *next; origin; origin = next) {
        struct peer *peer = &origin->peer;

        next = LIST_NEXT(origin, link);
        if (!origin->dial.answered)
            continue;
        if (!peer->codec && !peer->failure) {
            moved |= establish(session, origin);
        } else if (!peer->failure) {
            moved |= wire_receive(&origin->wire);
            moved |= peer->codec->decode(peer);
        }
        if (peer->is_proxy && !is_awaited(session, origin))
            peer->is_draining = true;
        if (peer->stream_count)
            origin->used_ms = session->connection->proxy->now_ms;
        if (origin->wire.tls)
            tls_explain_origin(session->connection, &origin->wire, &peer->failure);
        if (peer->failure && !peer->codec)
            refuse_waiting(session, origin);
        if (peer->failure || (peer->is_draining && peer->stream_count == 0)) {
            origin_close(session, origin, peer->failure);
            moved = true;
        }
    }
    return moved;
}

/* Plain HTTP is not pooled, because it has no handshake to save. A connection with a claimed name
 * is not pooled, because the pool's key does not include that name. */
static bool shares_origins(const struct connection *connection)
{
    return connection->inspected && !connection->claimed_name;
}

static bool logs_connection_in(const struct stream *stream)
{
    const struct field *field = fields_find(&stream->request.head.fields, "authorization");
    struct span rest = field ? field->value : SPAN("");
    struct span scheme = span_split(&rest, ' ');

    return span_is_nocase(scheme, "ntlm") || span_is_nocase(scheme, "negotiate");
}

void origins_require_http1(struct stream *stream)
{
    stream->needs_http1 = true;
    pool_note_http1_only(stream->connection->proxy->pool, &stream->connection->destination);
}

/* An origin may refuse HTTP/2 for only some paths. So an earlier refusal applies to a later request
 * only if that request's client uses HTTP/1.1 too. */
static bool needs_http1(const struct stream *stream)
{
    const struct connection *connection = stream->connection;

    return stream->needs_http1 || stream_wants_upgrade(stream) ||
           (stream->session->client.codec == &http1_server &&
            pool_is_http1_only(connection->proxy->pool, &connection->destination));
}

static bool suits(const struct origin *origin, const struct stream *stream)
{
    if (needs_http1(stream))
        return origin->peer.codec == &http1_client;
    /* A TE header marks gRPC, which works only over HTTP/2. */
    return !origin->http1_only || !fields_find(&stream->request.head.fields, "te");
}

static bool dial_origin(struct session *session, struct stream *stream, size_t open_count)
{
    struct connection *connection = session->connection;
    struct limit_refusal refusal = {0};

    if (open_count)
        refusal = budget_take_connection(&connection->budget, connection_spender(connection));
    if (refusal.reason)
        return false; /* the request waits for one of the open connections */
    connection->slots += open_count != 0;

    struct origin *origin = calloc(1, sizeof *origin);

    if (!origin) {
        stream_fail(stream, reason_of(REASON_GATE_NO_MEMORY));
        return true;
    }
    origin->peer = (struct peer){.session = session, .wire = &origin->wire};
    origin->http1_only = needs_http1(stream);
    origin->dialed_for = stream->number;
    origin->has_slot = open_count != 0;
    origin->used_ms = connection->proxy->now_ms;
    LIST_INSERT_HEAD(&session->origins, origin, link);
    if (shares_origins(connection) && !origin->http1_only && stream->attempts == 0 &&
        !logs_connection_in(stream))
        origin->pooled = pool_take(connection->proxy->pool, &connection->destination,
                                   stream_is_repeatable(stream));
    if (connection->inspected)
        dial_start(&origin->dial, connection, &origin->wire,
                   origin->pooled ? &origin->pooled->dial.ip : NULL);
    else
        dial_start_for_request(&origin->dial, connection, &origin->wire,
                               stream->request.head.method, stream->request.head.target);
    return true;
}

bool origins_assign(struct session *session, struct stream *stream)
{
    size_t open_count = 0;
    size_t dialing_count = 0;
    size_t waiting_before = 0;
    struct origin *origin;

    /* No request is sent before the session's blocking records are written. The first dial may
     * start before that, so that netd handles the dial and the records in one turn. */
    if (session->unwritten_count && !LIST_EMPTY(&session->origins))
        return false;
    LIST_FOREACH (origin, &session->origins, link) {
        struct peer *peer = &origin->peer;

        open_count++;
        dialing_count += !peer->codec;
        if (!peer->codec || peer->is_draining || peer->failure)
            continue;
        if (peer->is_proxy && origin->dialed_for != stream->number)
            continue;
        if (!peer->is_proxy && !suits(origin, stream)) {
            peer->is_draining = peer->stream_count == 0;
        } else if (peer->codec->start_request(peer, stream)) {
            stream->attempts++;
            origin->is_logged_in |= logs_connection_in(stream);
            pool_forget(origin);
            return true;
        }
    }
    for (struct stream *other = TAILQ_FIRST(&session->streams); other != stream;
         other = TAILQ_NEXT(other, link))
        waiting_before += stream_waits_for_origin(other);
    /* One HTTP/2 connection serves all requests, so parallel dials are made only for HTTP/1.1. */
    if (open_count == ORIGINS_MAX ||
        dialing_count > (session->origin_lacks_http2 || needs_http1(stream) ? waiting_before : 0))
        return false;
    return dial_origin(session, stream, open_count);
}

bool origins_encode(struct session *session)
{
    struct origin *origin;
    bool moved = false;

    LIST_FOREACH (origin, &session->origins, link) {
        struct peer *peer = &origin->peer;

        if (peer->codec && !peer->failure)
            moved |= peer->codec->encode(peer);
        moved |= peer->failure || (peer->is_draining && peer->stream_count == 0);
    }
    return moved;
}

bool origins_send(struct session *session)
{
    struct origin *origin;
    bool moved = false;

    LIST_FOREACH (origin, &session->origins, link)
        if (origin->dial.outcome == OUTCOME_OK)
            moved |= wire_send(&origin->wire);
    return moved;
}

static bool may_be_parked(const struct origin *origin)
{
    const struct peer *peer = &origin->peer;
    const struct wire *wire = &origin->wire;

    return peer->stream_count == 0 && peer->codec && !peer->is_draining && !peer->failure &&
           !origin->is_logged_in && !origin->http1_only &&
           shares_origins(peer->session->connection) && wire_is_flushed(wire) && !wire->ended &&
           !wire->finishing && !wire->finished;
}

void origins_watch(struct session *session)
{
    struct origin *origin;

    LIST_FOREACH (origin, &session->origins, link) {
        wire_watch(&origin->wire);
        if (may_be_parked(origin))
            pool_note_idle(session->connection->proxy->pool, origin);
        else
            pool_forget(origin);
    }
}

void origins_park(struct session *session)
{
    for (struct origin *origin = LIST_FIRST(&session->origins), *next; origin; origin = next) {
        next = LIST_NEXT(origin, link);
        if (may_be_parked(origin))
            pool_park(session->connection->proxy->pool, origin);
    }
}

void origins_expire(struct session *session)
{
    struct connection *connection = session->connection;

    for (struct origin *origin = LIST_FIRST(&session->origins), *next; origin; origin = next) {
        struct peer *peer = &origin->peer;
        uint64_t unused_ms = connection->proxy->now_ms - origin->used_ms;

        next = LIST_NEXT(origin, link);
        if (peer->stream_count) {
            origin->used_ms = connection->proxy->now_ms;
        } else if (peer->codec && unused_ms > UNUSED_MAX_MS) {
            origin_close(session, origin, NULL);
        } else if (wire_is_shaking_hands(&origin->wire) && unused_ms > HANDSHAKE_TIMEOUT_MS) {
            peer->failure = "it did not answer";
            connection_advance(connection);
            return;
        }
    }
}

void origins_close_all(struct session *session)
{
    for (struct origin *origin = LIST_FIRST(&session->origins), *next; origin; origin = next) {
        next = LIST_NEXT(origin, link);
        origin_close(session, origin, NULL);
    }
}
