/* The HTTP/1.1 server, which talks to the sandbox. Pipelined requests are handled one at a time. */
#include "base/text.h"
#include "base/texts.h"
#include "tls-mitm/http/http1.h"
#include "tls-mitm/http/http1_reader.h"

struct http1_server_state {
    struct stream *stream; /* the current stream, or NULL */
    struct http1_reader reader;
    bool chunked;    /* the reply's body is chunked */
    bool will_close; /* the connection closes after this reply */
};

static struct result open_server(struct peer *peer)
{
    peer->state = calloc(1, sizeof(struct http1_server_state));
    return result_from(peer->state);
}

static void close_server(struct peer *peer)
{
    free(MOVE(peer->state));
}

static bool begin_request(struct peer *peer)
{
    struct http1_server_state *server = peer->state;
    struct wire *wire = peer->wire;

    /* Some clients send an extra line break after a body. */
    while (span_starts_with(queue_front(&wire->in), SPAN("\r\n")))
        queue_drop(&wire->in, 2);
    if (wire->in.len == 0 || wire->out.len >= BACKLOG_MAX) {
        peer->is_draining = wire->ended && wire->in.len == 0;
        return peer->is_draining;
    }

    *server =
        (struct http1_server_state){.stream = stream_new(peer->session, peer->session->connection)};
    if (server->stream)
        http1_reader_expect(&server->reader, server->stream);
    else
        peer->failure = reason_template(REASON_GATE_NO_MEMORY);
    return true;
}

/* The bytes after a request for an upgrade are not read until the origin has answered. */
static bool read_past_request(struct stream *stream, struct wire *wire)
{
    if (stream->upgraded)
        return stream->response.sent != PROGRESS_NONE && http1_tunnel(wire, &stream->request);
    if (stream_wants_upgrade(stream) || stream->request.received == PROGRESS_WHOLE)
        return false;
    stream->request.received = PROGRESS_WHOLE;
    return true;
}

static bool decode(struct peer *peer)
{
    struct http1_server_state *server = peer->state;
    struct http1_reader *reader = &server->reader;
    struct wire *wire = peer->wire;
    bool moved = !server->stream && !peer->is_draining && begin_request(peer);
    struct stream *stream = server->stream;

    if (!stream || reader->fault || stream->broken)
        return moved;
    moved |= http1_reader_read(reader, &wire->in);
    if (reader->fault) {
        stream_deny(stream, reader->fault_status, NULL,
                    reason_with(REASON_MALFORMED_REQUEST, reader->fault));
    } else if (reader->is_done) {
        moved |= read_past_request(stream, wire);
    } else if (wire->ended && wire->in.len == 0 && stream->response.received == PROGRESS_NONE) {
        stream_break(stream, reason_of(REASON_REQUEST_CUT_SHORT));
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

/* Returns whether the reply precedes the end of the request, and no origin will read the rest. */
static bool cuts_upload(const struct stream *stream)
{
    return stream->request.received != PROGRESS_WHOLE &&
           (stream->answered || !stream->origin.peer || stream->origin.peer->is_draining);
}

static void write_head(struct http1_server_state *server, struct queue *out, struct stream *stream)
{
    struct head *head = &stream->response.head;
    bool never_has_body = head->status < 200 || head->status == 204 || head->status == 304;

    /* A 304 may have a length, but Node would wait for that many bytes. */
    if (never_has_body)
        head->length = LENGTH_UNKNOWN;
    else if (head->bodiless && !span_is(stream->request.head.method, "HEAD"))
        head->length = 0;
    write_status(out, head);
    server->chunked = http1_write_framing(out, head, !server->reader.is_http10);
    server->will_close = !server->reader.keeps_alive || server->reader.fault ||
                         cuts_upload(stream) ||
                         (!head->bodiless && !server->chunked && head->length == LENGTH_UNKNOWN);
    if (stream->upgraded)
        http1_write_upgrade(out, stream);
    else if (server->will_close)
        queue_add(out, SPAN("Connection: close\r\n"));
    else if (server->reader.is_http10)
        queue_add(out, SPAN("Connection: keep-alive\r\n"));
    queue_add(out, SPAN("\r\n"));
    stream->response.sent = PROGRESS_HEAD;
}

static bool encode(struct peer *peer)
{
    struct http1_server_state *server = peer->state;
    struct stream *stream = server->stream;
    struct queue *out = &peer->wire->out;
    bool moved = false;

    if (!stream || stream->broken)
        return false;
    for (; stream->interims; stream->interims = stream->interims->next, moved = true) {
        if (server->reader.is_http10)
            continue;
        write_status(out, &stream->interims->head);
        queue_add(out, SPAN("\r\n"));
    }
    if (stream->response.filtered != PROGRESS_NONE && stream->response.sent == PROGRESS_NONE) {
        write_head(server, out, stream);
        moved = true;
    }
    if (stream->response.sent == PROGRESS_HEAD)
        moved |= http1_write_body(stream, &stream->response, peer->wire, server->chunked);
    /* The origin has answered and the client has gone; the rest of the upload will never come. */
    if (stream->response.sent == PROGRESS_WHOLE && peer->wire->ended && peer->wire->in.len == 0 &&
        stream->request.received != PROGRESS_WHOLE && !stream->upgraded) {
        stream_break(stream, reason_of(REASON_NONE));
        moved = true;
    }
    return moved;
}

static void detach(struct peer *peer, struct stream *stream)
{
    struct http1_server_state *server = peer->state;
    const struct flow *response = &stream->response;
    /* With a length or chunks, the client can tell that the reply is incomplete, so the bytes that
     * are queued can still be delivered. Without either, only a reset tells it. A denial also uses
     * a reset, because that is quicker. */
    bool shows_the_cut = server->chunked || response->head.length != LENGTH_UNKNOWN;

    if (response->sent == PROGRESS_HEAD && (!shows_the_cut || stream->denied))
        peer->failure = "a reply was cut off";
    peer->is_draining = server->will_close || server->reader.fault || stream->upgraded ||
                        stream->request.received != PROGRESS_WHOLE ||
                        response->sent != PROGRESS_WHOLE;
    server->stream = NULL;
}

const struct codec http1_server = {.open = open_server,
                                   .decode = decode,
                                   .encode = encode,
                                   .detach = detach,
                                   .close = close_server};
