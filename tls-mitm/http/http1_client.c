/* HTTP/1.1 towards the origin. */
#include "tls-mitm/http/http1.h"

static void write_head(struct http1 *http1, struct queue *out, struct stream *stream)
{
    struct head *head = &stream->request.head;

    /* Servers answer 411 to these without a length, and HTTP/2 needs none. */
    if (head->bodiless && (span_is(head->method, "POST") || span_is(head->method, "PUT")))
        head->length = 0;
    queue_add(out, head->method);
    queue_add(out, SPAN(" "));
    queue_add(out, head->target);
    queue_add(out, SPAN(" HTTP/1.1\r\nHost: "));
    queue_add(out, head->authority);
    queue_add(out, SPAN("\r\n"));
    http1_write_fields(out, &head->fields);
    http1_write_framing(http1, out, head, true);
    if (stream->wants_websocket)
        queue_add(out, SPAN("Connection: Upgrade\r\nUpgrade: websocket\r\n"));
    queue_add(out, SPAN("\r\n"));
    stream->request.sent = PROGRESS_HEAD;
}

static bool adopt(struct peer *peer, struct stream *stream)
{
    struct http1 *http1 = peer->state;

    if (http1->stream)
        return false;
    /* What cannot be repeated should not go to a connection that the origin has just closed. */
    if (http1->has_served && !span_is(stream->method, "GET"))
        wire_probe(peer->wire);
    if (http1->has_served && (peer->wire->ended || peer->wire->in.len)) {
        peer->spent = true;
        return false;
    }
    leg_attach(&stream->origin, peer);
    http1_expect(http1, stream, &stream->response);
    write_head(http1, &peer->wire->out, stream);
    return true;
}

static void detach(struct peer *peer, struct stream *stream)
{
    struct http1 *http1 = peer->state;
    bool whole = stream->request.sent == PROGRESS_WHOLE && !stream->answered &&
                 stream->response.received == PROGRESS_WHOLE;

    if (!whole && !peer->failure)
        peer->failure = "the request was given up";
    peer->spent = !http1->keeps_alive || stream->upgraded || peer->wire->finishing;
    http1->has_served = true;
    http1->stream = NULL;
}

static void take_head(struct http1 *http1, struct stream *stream)
{
    struct flow *response = &stream->response;

    if (response->head.status == 101 && stream->wants_websocket && http1->asks_upgrade) {
        stream->upgraded = true;
        response->received = PROGRESS_HEAD;
    } else if (response->head.status == 101) {
        http1->fault = "it switches to a protocol that was not asked for";
    } else if (response->head.status < 200) {
        response->received = PROGRESS_NONE;
        stream_pass_interim(stream);
        http1_expect(http1, stream, response);
    } else if (stream->wants_websocket) {
        stream->wants_websocket = false;
        stream->request.received = PROGRESS_WHOLE;
    }
}

static bool read_reply(struct http1 *http1, struct stream *stream, struct wire *wire)
{
    bool had_head = stream->response.received != PROGRESS_NONE;

    if (stream->upgraded)
        return http1_tunnel(wire, &stream->response);

    bool moved = http1_read(http1, wire);

    if (!had_head && stream->response.received != PROGRESS_NONE && !http1->fault)
        take_head(http1, stream);
    return moved;
}

static bool decode(struct peer *peer)
{
    struct http1 *http1 = peer->state;
    struct stream *stream = http1->stream;
    struct wire *wire = peer->wire;

    if (!stream) {
        peer->spent |= http1->has_served && (wire->ended || wire->in.len);
        return false;
    }
    if (stream_is_settled(stream))
        return false;

    bool moved = read_reply(http1, stream, wire);
    bool drained = wire->ended && wire->in.len == 0;

    if (http1->fault && stream->response.filtered == PROGRESS_NONE)
        stream_fail(stream, "the origin's reply is malformed: %s", http1->fault);
    if (drained && !wire->fault && !stream->upgraded)
        http1_read_end(http1);
    if (http1->fault)
        peer->failure = http1->fault;
    else if (stream->response.received != PROGRESS_WHOLE && drained)
        peer->failure = wire->fault ? wire->fault : "it closed the connection";
    else if (stream->response.received == PROGRESS_WHOLE &&
             (stream->upgraded ? wire->finished
                               : stream->request.sent == PROGRESS_WHOLE || drained))
        leg_detach(&stream->origin, stream);
    return moved || peer->failure || !http1->stream;
}

static bool encode(struct peer *peer)
{
    struct http1 *http1 = peer->state;
    struct stream *stream = http1->stream;
    const struct peer *client = &peer->session->client;

    if (!stream || stream_is_settled(stream))
        return false;
    if (stream->request.sent == PROGRESS_HEAD)
        return http1_write_body(http1, &stream->request, peer->wire);
    /* The client's half-close passes, since it is the origin's to say what that means. */
    if (client->wire->ended && client->wire->in.len == 0 && !peer->wire->finishing)
        return peer->wire->finishing = true;
    return false;
}

const struct codec http1_client = {http1_open, decode, encode, adopt, detach, http1_close};
