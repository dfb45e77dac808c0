/* The HTTP/1.1 client, which talks to an origin. */
#include "tls-mitm/http/http1.h"
#include "tls-mitm/http/http1_reply.h"
#include "tls-mitm/http/upgrade.h"

struct http1_client_state {
    struct stream *stream; /* the current stream, or NULL */
    struct http1_reply reply;
    bool chunked; /* the request's body is chunked */
    bool has_served;
};

static struct result open_client(struct peer *peer)
{
    peer->state = calloc(1, sizeof(struct http1_client_state));
    return result_from(peer->state);
}

static void close_client(struct peer *peer)
{
    struct http1_client_state *client = MOVE(peer->state);

    if (client)
        http1_reply_free(&client->reply);
    free(client);
}

static void write_start(struct queue *out, const struct head *head)
{
    queue_add(out, head->method);
    queue_add(out, SPAN(" "));
    queue_add(out, head->target);
    queue_add(out, SPAN(" HTTP/1.1\r\nHost: "));
    queue_add(out, head->authority);
    queue_add(out, SPAN("\r\n"));
}

static void write_fields(struct http1_client_state *client, struct queue *out,
                         struct stream *stream)
{
    struct head *head = &stream->request.head;

    /* Servers answer 411 to these methods without a Content-Length, which an HTTP/2 client need not
     * send. */
    if (head->bodiless && (span_is(head->method, "POST") || span_is(head->method, "PUT") ||
                           span_is(head->method, "PATCH")))
        head->length = 0;
    http1_write_fields(out, &head->fields);
    client->chunked = http1_write_framing(out, head, !stream_wants_upgrade(stream));
    if (stream_wants_upgrade(stream))
        http1_write_upgrade(out, stream);
    queue_add(out, SPAN("\r\n"));
    stream->request.sent = PROGRESS_HEAD;
}

static bool start_request(struct peer *peer, struct stream *stream)
{
    struct http1_client_state *client = peer->state;

    if (client->stream)
        return false;
    /* A request that cannot be retried should not go to a connection that the origin has just
     * closed. */
    if (client->has_served && !span_is(stream->method, "GET"))
        wire_probe(peer->wire);
    if (client->has_served && (peer->wire->ended || peer->wire->in.len)) {
        peer->is_draining = true;
        return false;
    }
    leg_attach(&stream->origin, peer);
    client->stream = stream;
    http1_reply_expect(&client->reply, stream);
    if (peer->is_proxy)
        peer->is_draining = true;
    else
        write_start(&peer->wire->out, &stream->request.head);
    write_fields(client, &peer->wire->out, stream);
    return true;
}

static void detach(struct peer *peer, struct stream *stream)
{
    struct http1_client_state *client = peer->state;
    bool whole = stream->request.sent == PROGRESS_WHOLE && !stream->answered &&
                 stream->response.received == PROGRESS_WHOLE;

    if (!whole && !peer->failure)
        peer->failure = "the request was given up";
    peer->is_draining |= !client->reply.keeps_alive || client->reply.is_irregular ||
                         stream->upgraded || peer->wire->finishing;
    client->has_served = true;
    client->stream = NULL;
}

/* Squid's error pages quote the request. Without the fix for CVE-2025-62168, the quote includes the
 * proxy credentials that netd added, so these pages must not reach the sandbox. */
static bool is_proxys_error(const struct head *head)
{
    return head->status == 407 || fields_find(&head->fields, "x-squid-error");
}

static void fail_for_proxy(struct stream *stream, const struct head *head)
{
    const struct field *error = fields_find(&head->fields, "x-squid-error");
    struct span rest = error ? error->value : SPAN("");
    struct span name = span_split(&rest, ' ');

    if (head->status == 407)
        stream_fail(stream, reason_of(REASON_PROXY_CREDENTIALS));
    else
        stream_fail(stream,
                    reason_with(REASON_PROXY_ERROR, arena_printf(&stream->arena, "%u (%.*s)",
                                                                 head->status, SPAN_FORMAT(name))));
}

static void take_head(struct peer *peer, struct stream *stream)
{
    struct http1_reply *reply = &((struct http1_client_state *)peer->state)->reply;
    struct flow *response = &stream->response;

    if (peer->is_proxy && is_proxys_error(&response->head)) {
        fail_for_proxy(stream, &response->head);
    } else if (response->head.status == 101 && upgrade_accept(stream, reply->upgrade)) {
        response->received = PROGRESS_HEAD;
    } else if (response->head.status == 101) {
        reply->fault = "it switches to a protocol that was not asked for";
    } else if (response->head.status < 200) {
        response->received = PROGRESS_NONE;
        stream_pass_interim(stream);
        http1_reply_expect(reply, stream);
    } else {
        stream->wants_websocket = false;
        stream->tunnel = SPAN("");
        peer->is_draining |= !reply->keeps_alive;
    }
}

static bool read_reply(struct peer *peer, struct stream *stream)
{
    struct http1_reply *reply = &((struct http1_client_state *)peer->state)->reply;
    struct wire *wire = peer->wire;
    bool had_head = stream->response.received != PROGRESS_NONE;

    if (stream->upgraded)
        return http1_tunnel(wire, &stream->response);

    bool moved = http1_reply_read(reply, &wire->in);

    if (wire_ended_in_order(wire) && wire->in.len == 0)
        http1_reply_read_end(reply);
    if (!had_head && stream->response.received != PROGRESS_NONE && !reply->fault)
        take_head(peer, stream);
    return moved;
}

static bool decode(struct peer *peer)
{
    struct http1_client_state *client = peer->state;
    struct stream *stream = client->stream;
    struct wire *wire = peer->wire;

    if (!stream) {
        peer->is_draining |= client->has_served && (wire->ended || wire->in.len);
        return false;
    }
    if (stream_is_halted(stream))
        return false;

    bool moved = read_reply(peer, stream);
    bool drained = wire->ended && wire->in.len == 0;
    const char *fault = client->reply.fault;

    if (fault && stream->response.filtered == PROGRESS_NONE)
        stream_fail(stream, reason_with(REASON_MALFORMED_REPLY, fault));
    if (fault)
        peer->failure = fault;
    else if (stream->response.received != PROGRESS_WHOLE && drained)
        peer->failure = wire->fault ? wire->fault : "it closed the connection";
    else if (stream->response.received == PROGRESS_WHOLE &&
             (stream->upgraded ? wire->finished : stream_is_delivered(stream) || drained))
        leg_detach(&stream->origin, stream);
    return moved || peer->failure || !client->stream;
}

static bool encode(struct peer *peer)
{
    struct http1_client_state *client = peer->state;
    struct stream *stream = client->stream;
    const struct wire *sandbox = peer->session->client.wire;

    if (!stream || stream_is_halted(stream))
        return false;
    if (stream->request.sent == PROGRESS_HEAD)
        return http1_write_body(stream, &stream->request, peer->wire, client->chunked);
    /* The client's half-close is forwarded, because only the origin knows what it means. It is not
     * forwarded to a proxy, which would cancel the request. */
    if (!peer->is_proxy && !stream->insists_on_reply && sandbox->ended && sandbox->in.len == 0 &&
        !peer->wire->finishing)
        return peer->wire->finishing = true;
    return false;
}

const struct codec http1_client = {.open = open_client,
                                   .decode = decode,
                                   .encode = encode,
                                   .start_request = start_request,
                                   .detach = detach,
                                   .close = close_client};
