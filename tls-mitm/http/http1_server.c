/* HTTP/1.1 towards the sandbox. A request that follows in the same write waits for its turn. */
#include "base/text.h"
#include "base/texts.h"
#include "tls-mitm/http/http1.h"

static bool begin_request(struct peer *peer)
{
    struct wire *wire = peer->wire;

    /* Some clients end a body with a line break too many. */
    while (span_starts_with(queue_front(&wire->in), SPAN("\r\n")))
        queue_drop(&wire->in, 2);
    if (wire->in.len == 0 || wire->out.len >= BACKLOG_MAX) {
        peer->spent = wire->ended && wire->in.len == 0;
        return peer->spent;
    }

    struct stream *stream = stream_new(peer->session, peer->session->connection);

    if (stream)
        http1_expect(peer->state, stream, &stream->request);
    else
        peer->failure = "the gate is out of memory";
    return true;
}

static bool decode(struct peer *peer)
{
    struct http1 *http1 = peer->state;
    struct wire *wire = peer->wire;
    bool moved = !http1->stream && !peer->spent && begin_request(peer);
    struct stream *stream = http1->stream;

    if (!stream || http1->fault || stream->broken)
        return moved;
    if (stream->upgraded)
        return stream->response.sent != PROGRESS_NONE && http1_tunnel(wire, &stream->request);
    /* Frames are not read until the origin has agreed to them. */
    if (stream->wants_websocket)
        return false;
    moved |= http1_read(http1, wire);
    if (http1->fault) {
        stream_deny(stream, http1->fault_status, NULL,
                    arena_printf(&stream->arena, "the request is malformed: %s", http1->fault));
    } else if (stream->wants_websocket) {
        stream->request.received = PROGRESS_HEAD;
    } else if (wire->ended && wire->in.len == 0 && stream->request.received != PROGRESS_WHOLE &&
               stream->response.received == PROGRESS_NONE) {
        stream_break(stream, "the sandbox closed the connection during the request");
        moved = true;
    }
    return moved;
}

static void write_status(struct queue *out, const struct head *head)
{
    queue_add(out, SPAN("HTTP/1.1 "));
    queue_add(out, span_of(number_text(head->status).text));
    queue_add(out, SPAN(" "));
    queue_add(out, head->phrase);
    queue_add(out, SPAN("\r\n"));
    http1_write_fields(out, &head->fields);
}

static void write_head(struct http1 *http1, struct queue *out, struct stream *stream)
{
    struct head *head = &stream->response.head;
    bool never_has_body = head->status < 200 || head->status == 204;

    if (never_has_body)
        head->length = LENGTH_UNKNOWN;
    else if (head->bodiless && head->status != 304 && !span_is(stream->request.head.method, "HEAD"))
        head->length = 0;
    write_status(out, head);
    http1_write_framing(http1, out, head, !http1->is_http10);
    if (http1->fault || (stream->answered && stream->request.received != PROGRESS_WHOLE) ||
        (!head->bodiless && !http1->chunked && head->length == LENGTH_UNKNOWN))
        http1->keeps_alive = false;
    if (stream->upgraded)
        queue_add(out, SPAN("Connection: Upgrade\r\nUpgrade: websocket\r\n"));
    else if (!http1->keeps_alive)
        queue_add(out, SPAN("Connection: close\r\n"));
    else if (http1->is_http10)
        queue_add(out, SPAN("Connection: keep-alive\r\n"));
    queue_add(out, SPAN("\r\n"));
    stream->response.sent = PROGRESS_HEAD;
}

static bool encode(struct peer *peer)
{
    struct http1 *http1 = peer->state;
    struct stream *stream = http1->stream;
    struct queue *out = &peer->wire->out;
    bool moved = false;

    if (!stream || stream->broken)
        return false;
    for (; stream->interims; stream->interims = stream->interims->next, moved = true) {
        if (http1->is_http10)
            continue;
        write_status(out, &stream->interims->head);
        queue_add(out, SPAN("\r\n"));
    }
    if (stream->response.filtered != PROGRESS_NONE && stream->response.sent == PROGRESS_NONE) {
        write_head(http1, out, stream);
        moved = true;
    }
    if (stream->response.sent == PROGRESS_HEAD)
        moved |= http1_write_body(http1, &stream->response, peer->wire);
    /* The origin has answered and the client has gone; the rest of the upload will never come. */
    if (stream->response.sent == PROGRESS_WHOLE && peer->wire->ended && peer->wire->in.len == 0 &&
        stream->request.received != PROGRESS_WHOLE && !stream->upgraded) {
        stream_break(stream, NULL);
        moved = true;
    }
    return moved;
}

static void detach(struct peer *peer, struct stream *stream)
{
    struct http1 *http1 = peer->state;
    const struct flow *response = &stream->response;
    /* A length or chunks tell the client that the reply is cut, so what it has can still reach it.
     * Without them only a reset does, and one is also quicker when policy is what cut it. */
    bool shows_the_cut = http1->chunked || response->head.length != LENGTH_UNKNOWN;

    if (response->sent == PROGRESS_HEAD && (!shows_the_cut || stream->denied))
        peer->failure = "a reply was cut off";
    peer->spent = !http1->keeps_alive || http1->fault || stream->upgraded ||
                  stream->request.received != PROGRESS_WHOLE || response->sent != PROGRESS_WHOLE;
    http1->stream = NULL;
}

const struct codec http1_server = {http1_open, decode, encode, NULL, detach, http1_close};
