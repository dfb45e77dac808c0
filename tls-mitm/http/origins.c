/* A session's connections to its origin: dialled when a request needs one, and used again. */
#include "tls-mitm/http/session.h"

#include "tls-mitm/tls/failures.h"
#include "tls-mitm/tls/verifier.h"

enum {
    /* Past this, something on the way may have forgotten the connection without a word. */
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

void origin_free(struct origin *origin, bool failure)
{
    if (origin->peer.codec)
        origin->peer.codec->close(&origin->peer);
    if (origin->peer.codec && !failure) {
        origin->wire.finishing = true;
        wire_send(&origin->wire);
    }
    wire_close(&origin->wire, failure);
    free(origin);
}

static void origin_close(struct session *session, struct origin *origin, const char *failure)
{
    struct stream *stream;

    TAILQ_FOREACH (stream, &session->streams, link)
        if (stream->origin.peer == &origin->peer) {
            leg_release(&stream->origin);
            stream_lose_origin(stream, false, failure ? failure : "the connection was closed");
        }
    if (origin->kept)
        origin_free(origin->kept, false);
    dial_release(&origin->dial);
    origin_leave(origin);
    origin_free(origin, failure);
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

static void replace_with_kept(struct session *session, struct origin *origin)
{
    struct origin *kept = MOVE(origin->kept);

    kept->peer.session = session;
    kept->has_slot = origin->has_slot;
    kept->used_ms = origin->used_ms;
    origin->has_slot = false;
    origin->peer.spent = true;
    session->origin_lacks_http2 |= kept->peer.codec == &http1_client;
    LIST_INSERT_HEAD(&session->origins, kept, link);
    wire_hand_over(&kept->wire, session->connection);
    /* While netd answered, it may have hung up, or said that it takes no more. */
    wire_probe(&kept->wire);
    kept->peer.spent = kept->peer.codec == &http1_client && (kept->wire.ended || kept->wire.in.len);
    kept->peer.codec->decode(&kept->peer);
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
    if (origin->dial.takes_kept) {
        replace_with_kept(session, origin);
        return true;
    }
    if (origin->kept)
        origin_free(MOVE(origin->kept), false);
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
            peer->spent = true;
        if (peer->stream_count)
            origin->used_ms = session->connection->proxy->now_ms;
        if (origin->wire.tls)
            tls_explain_origin(session->connection, &origin->wire, &peer->failure);
        if (peer->failure && !peer->codec)
            refuse_waiting(session, origin);
        if (peer->failure || (peer->spent && peer->stream_count == 0)) {
            origin_close(session, origin, peer->failure);
            moved = true;
        }
    }
    return moved;
}

/* Plain HTTP has no handshake to save, and a claimed name is no part of the destination. */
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
    pool_note_http1_place(&stream->connection->proxy->pool, &stream->connection->destination);
}

/* An origin may refuse HTTP/2 for some paths alone. So its refusal holds for later requests only if
 * their client would not have used HTTP/2 either. */
static bool needs_http1(const struct stream *stream)
{
    const struct connection *connection = stream->connection;

    return stream->needs_http1 || stream_wants_upgrade(stream) ||
           (stream->session->client.codec == &http1_server &&
            pool_is_http1_place(&connection->proxy->pool, &connection->destination));
}

static bool suits(const struct origin *origin, const struct stream *stream)
{
    if (needs_http1(stream))
        return origin->peer.codec == &http1_client;
    /* gRPC, which has this header, works only over HTTP/2. */
    return !origin->http1_only || !fields_find(&stream->request.head.fields, "te");
}

static bool dial_origin(struct session *session, struct stream *stream, size_t open_count)
{
    struct connection *connection = session->connection;
    struct overdraft overdraft = {0};

    if (open_count)
        overdraft = budget_take_connection(&connection->budget, connection_spender(connection));
    if (overdraft.reason)
        return false; /* it waits for one of the others */
    connection->slots += open_count != 0;

    struct origin *origin = calloc(1, sizeof *origin);

    if (!origin) {
        stream_fail(stream, reason_of(REASON_GATE_NO_MEMORY));
        return true;
    }
    origin->peer = (struct peer){session, &origin->wire};
    origin->http1_only = needs_http1(stream);
    origin->dialed_for = stream->number;
    origin->has_slot = open_count != 0;
    origin->used_ms = connection->proxy->now_ms;
    LIST_INSERT_HEAD(&session->origins, origin, link);
    if (shares_origins(connection) && !origin->http1_only && stream->attempts == 0 &&
        !logs_connection_in(stream))
        origin->kept = pool_take(&connection->proxy->pool, &connection->destination,
                                 stream_is_repeatable(stream));
    if (connection->inspected)
        dial_start(&origin->dial, connection, &origin->wire,
                   origin->kept ? &origin->kept->dial.ip : NULL);
    else
        dial_start_for_request(&origin->dial, connection, &origin->wire,
                               stream->request.head.method, stream->request.head.target);
    return true;
}

bool origins_place(struct session *session, struct stream *stream)
{
    size_t open_count = 0;
    size_t coming = 0;
    size_t ahead = 0;
    struct origin *origin;

    /* The first dial need not wait for a record, so the two share one turn of netd's. */
    if (session->unwritten_count && !LIST_EMPTY(&session->origins))
        return false;
    LIST_FOREACH (origin, &session->origins, link) {
        struct peer *peer = &origin->peer;

        open_count++;
        coming += !peer->codec;
        if (!peer->codec || peer->spent || peer->failure)
            continue;
        if (peer->is_proxy && origin->dialed_for != stream->number)
            continue;
        if (!peer->is_proxy && !suits(origin, stream)) {
            peer->spent = peer->stream_count == 0;
        } else if (peer->codec->adopt(peer, stream)) {
            stream->attempts++;
            origin->is_personal |= logs_connection_in(stream);
            pool_forget(origin);
            return true;
        }
    }
    for (struct stream *other = TAILQ_FIRST(&session->streams); other != stream;
         other = TAILQ_NEXT(other, link))
        ahead += stream_waits_for_origin(other);
    /* One HTTP/2 connection would do for all, so a second is dialled only without it. */
    if (open_count == ORIGINS_MAX ||
        coming > (session->origin_lacks_http2 || needs_http1(stream) ? ahead : 0))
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
        moved |= peer->failure || (peer->spent && peer->stream_count == 0);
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

    return peer->stream_count == 0 && peer->codec && !peer->spent && !peer->failure &&
           !origin->is_personal && !origin->http1_only &&
           shares_origins(peer->session->connection) && wire_is_flushed(wire) && !wire->ended &&
           !wire->finishing && !wire->finished;
}

void origins_watch(struct session *session)
{
    struct origin *origin;

    LIST_FOREACH (origin, &session->origins, link) {
        wire_watch(&origin->wire);
        if (may_be_parked(origin))
            pool_note_idle(&session->connection->proxy->pool, origin);
        else
            pool_forget(origin);
    }
}

void origins_park(struct session *session)
{
    for (struct origin *origin = LIST_FIRST(&session->origins), *next; origin; origin = next) {
        next = LIST_NEXT(origin, link);
        if (may_be_parked(origin))
            pool_park(&session->connection->proxy->pool, origin);
    }
}

void origins_close(struct session *session, bool all)
{
    struct connection *connection = session->connection;

    for (struct origin *origin = LIST_FIRST(&session->origins), *next; origin; origin = next) {
        struct peer *peer = &origin->peer;
        uint64_t unused_ms = connection->proxy->now_ms - origin->used_ms;

        next = LIST_NEXT(origin, link);
        if (peer->stream_count && !all) {
            origin->used_ms = connection->proxy->now_ms;
        } else if (all || (peer->codec && unused_ms > UNUSED_MAX_MS)) {
            origin_close(session, origin, NULL);
        } else if (wire_is_shaking_hands(&origin->wire) && unused_ms > HANDSHAKE_TIMEOUT_MS) {
            peer->failure = "it did not answer";
            connection_advance(connection);
            return;
        }
    }
}
