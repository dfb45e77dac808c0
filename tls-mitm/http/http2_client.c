/* The HTTP/2 client, which talks to an origin. nghttp2 checks the frames, and this file checks the
 * replies in them. */
#include "tls-mitm/http/http2.h"
#include "tls-mitm/http/reply_head.h"

/* Returns the stream if more of its reply is expected, or else NULL. */
static struct stream *awaiting_reply(const struct http2 *http2, int32_t id)
{
    struct stream *stream = http2_stream(http2, id);

    if (!stream || stream_is_halted(stream) || stream->response.received == PROGRESS_WHOLE)
        return NULL;
    return stream;
}

static void refuse_reply(struct http2 *http2, struct stream *stream, const char *fault)
{
    if (stream->response.filtered == PROGRESS_NONE)
        stream_fail(stream, reason_with(REASON_MALFORMED_REPLY, fault));
    http2_reset(http2, stream->origin.id, NGHTTP2_PROTOCOL_ERROR);
    leg_release(&stream->origin);
    stream_lose_origin(stream, REQUEST_MAYBE_PROCESSED, fault);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                     void *context)
{
    struct stream *stream = awaiting_reply(context, frame->hd.stream_id);

    (void)session, (void)flags;
    if (!stream)
        return 0;

    struct flow *flow = &stream->response;
    bool in_head = flow->received == PROGRESS_NONE;
    struct fields *fields = in_head ? &flow->head.fields : &flow->trailers;
    struct field field = {.name = span_bytes(name, name_len),
                          .value = span_bytes(value, value_len)};
    uint64_t status;

    stream_forget_sent(stream);
    flow->field_bytes += name_len + value_len + strlen(": \r\n");
    if (flow->field_bytes > REPLY_HEAD_SIZE_MAX || fields->count == FIELD_COUNT_MAX)
        refuse_reply(context, stream, REPLY_HEAD_TOO_LARGE);
    else if (!field_is(&field, ":status"))
        reply_fields_add(fields, &stream->arena, field.name, field.value);
    else if (in_head && span_to_number(span_split(&field.value, ' '), 999, &status))
        flow->head.status = (unsigned)status;
    return 0;
}

static const char *finish_head(struct stream *stream, bool ends_stream)
{
    struct head *head = &stream->response.head;
    bool is_irregular = false; /* unused, because frames mark the end of a reply */
    const char *fault = reply_head_read_length(head, &is_irregular);

    fields_drop_framing(&head->fields);
    if (head->status < 100 || head->status == 101 || (head->status < 200 && ends_stream))
        return "it has no final status";
    if (head->status < 200) {
        stream_pass_interim(stream);
        return NULL;
    }
    if (!stream_reply_is_bodiless(stream) && (fault || (ends_stream && head->length > 0)))
        return fault ? fault : "its body is shorter than its Content-Length";
    stream->response.announced_length = head->length;
    head->bodiless = ends_stream || stream_reply_is_bodiless(stream);
    stream->response.received = head->bodiless ? PROGRESS_WHOLE : PROGRESS_HEAD;
    return NULL;
}

static bool has_its_length(const struct flow *flow)
{
    return flow->received == PROGRESS_HEAD && flow->announced_length != LENGTH_UNKNOWN &&
           flow->bytes_received == (uint64_t)flow->announced_length;
}

static const char *finish_body(struct flow *flow)
{
    if (flow->received == PROGRESS_NONE)
        return "it has no final status";
    if (flow->announced_length != LENGTH_UNKNOWN && !has_its_length(flow))
        return "its body is shorter than its Content-Length";
    fields_drop_framing(&flow->trailers);
    flow->received = PROGRESS_WHOLE;
    return NULL;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t len, void *context)
{
    struct stream *stream = awaiting_reply(context, id);
    struct flow *flow = stream ? &stream->response : NULL;
    const char *fault = NULL;

    (void)session, (void)flags;
    if (flow && flow->received == PROGRESS_NONE)
        fault = "it has no final status";
    else if (flow && flow->announced_length != LENGTH_UNKNOWN &&
             flow->bytes_received + len > (uint64_t)flow->announced_length)
        fault = "its body is longer than its Content-Length";
    if (fault)
        refuse_reply(context, stream, fault);
    return http2_take_data(context, id, fault ? NULL : flow, span_bytes(bytes, len));
}

/* The origin has not acted on the request, so it can go to another connection. */
static void take_refusal(struct stream *stream, uint32_t code)
{
    if (code == NGHTTP2_HTTP_1_1_REQUIRED)
        origins_require_http1(stream);
    if (stream_can_resend(stream) || stream->session->client.codec != &http2_server) {
        stream_lose_origin(stream, REQUEST_UNPROCESSED, nghttp2_http2_strerror(code));
        return;
    }
    /* The gate no longer has the body, but the client does. This code tells the client to send the
     * request again. */
    stream->reset_code = code;
    stream_break(stream, reason_of(REASON_HTTP2_REFUSED));
}

/* After this, nghttp2 closes the streams that the origin has not seen, with REFUSED_STREAM. */
static void take_goaway(struct http2 *http2, uint32_t code)
{
    struct peer *peer = http2->peer;
    struct stream *stream;

    peer->is_draining = true;
    if (code != NGHTTP2_HTTP_1_1_REQUIRED)
        return;
    TAILQ_FOREACH (stream, &peer->session->streams, link) {
        if (stream->origin.peer != peer || stream->response.received != PROGRESS_NONE)
            continue;
        origins_require_http1(stream);
        /* If the origin has seen several requests, it may have acted on any of them. A single
         * request must be the one that it refused. */
        if (peer->stream_count == 1) {
            http2_reset(http2, stream->origin.id, NGHTTP2_CANCEL);
            leg_release(&stream->origin);
            take_refusal(stream, code);
        }
    }
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct stream *stream = awaiting_reply(context, frame->hd.stream_id);
    bool ends_stream = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    const char *fault = NULL;

    (void)session;
    if (frame->hd.type == NGHTTP2_GOAWAY)
        take_goaway(context, frame->goaway.error_code);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && stream->response.received == PROGRESS_NONE)
        fault = finish_head(stream, ends_stream);
    else if (ends_stream)
        fault = finish_body(&stream->response);
    if (fault)
        refuse_reply(context, stream, fault);
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    struct stream *stream = http2_release_stream(context, id);

    (void)session;
    if (!stream || stream_is_halted(stream))
        return 0;
    /* Some origins end an early reply with this reset in place of END_STREAM. */
    if (code == NGHTTP2_NO_ERROR && has_its_length(&stream->response))
        finish_body(&stream->response);
    if (stream->response.received == PROGRESS_NONE &&
        (code == NGHTTP2_REFUSED_STREAM || code == NGHTTP2_HTTP_1_1_REQUIRED)) {
        take_refusal(stream, code);
        return 0;
    }
    /* REFUSED_STREAM is not forwarded: the client would send the request again, although its reply
     * has begun. */
    stream->reset_code = code == NGHTTP2_REFUSED_STREAM ? NGHTTP2_NO_ERROR : code;
    stream_lose_origin(stream, REQUEST_MAYBE_PROCESSED, nghttp2_http2_strerror(code));
    return 0;
}

static void detach(struct peer *peer, struct stream *stream)
{
    http2_reset(peer->state, stream->origin.id,
                stream->reset_code ? stream->reset_code : NGHTTP2_CANCEL);
}

static struct result open_client(struct peer *peer)
{
    nghttp2_session_callbacks *callbacks;

    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return RESULT_FAILED;
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    return http2_open(peer, callbacks, HTTP2_FACES_ORIGIN);
}

static bool start_request(struct peer *peer, struct stream *stream)
{
    nghttp2_session *session = ((struct http2 *)peer->state)->session;
    const struct head *head = &stream->request.head;
    const struct field first[] = {
        {.name = SPAN(":method"), .value = head->method},
        {.name = SPAN(":scheme"), .value = peer->wire->tls ? SPAN("https") : SPAN("http")},
        {.name = SPAN(":authority"), .value = head->authority},
        {.name = SPAN(":path"), .value = head->target},
    };

    /* Beyond the origin's limit on streams, nghttp2 would queue the request, where a reload could
     * no longer stop it. */
    if (peer->stream_count >=
        nghttp2_session_get_remote_settings(session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS))
        return false;

    struct http2_fields list =
        http2_fields_of(stream, first, COUNT_OF(first), &head->fields, head->length);
    int32_t id = stream->arena.failed
                     ? -1
                     : nghttp2_submit_request(session, NULL, list.items, list.count,
                                              head->bodiless ? NULL : &http2_body, stream);

    if (id < 0) {
        peer->is_draining = true;
        stream_fail(stream, reason_of(REASON_HTTP2_REQUEST_UNSENDABLE));
        return true;
    }
    leg_attach(&stream->origin, peer);
    stream->origin.id = id;
    stream->request.sent = PROGRESS_HEAD;
    return true;
}

const struct codec http2_client = {.open = open_client,
                                   .decode = http2_decode,
                                   .encode = http2_encode,
                                   .start_request = start_request,
                                   .detach = detach,
                                   .close = http2_close};
