/* The HTTP/2 server, which talks to the sandbox. */
#include "base/text.h"
#include "base/texts.h"
#include "tls-mitm/http/http2.h"

enum {
    CONTINUATIONS_MAX = 32,
    RESETS_MAX = 500,
    RESETS_PERIOD_MS = 10 * 1000,
    UNWANTED_UPLOAD_MS = 10 * 1000,
};

static int give_up_on(struct http2 *http2, const char *why)
{
    http2->peer->failure = why;
    return NGHTTP2_ERR_CALLBACK_FAILURE;
}

/* A new stream's id must be above all earlier ones (RFC 9113, section 5.1.1). nghttp2 silently
 * ignores a lower id, which would leave the request waiting for ever. */
static bool takes_skipped_id(struct http2 *http2, int32_t id)
{
    if (id <= http2->last_id)
        return id > http2->skipped_after && id < http2->skipped_before;
    if (id - http2->last_id > 2) {
        http2->skipped_after = http2->last_id;
        http2->skipped_before = id;
    }
    http2->last_id = id;
    return false;
}

static int on_begin_frame(nghttp2_session *session, const nghttp2_frame_hd *header, void *context)
{
    struct http2 *http2 = context;
    uint64_t now = http2->peer->session->connection->proxy->now_ms;

    if (header->type == NGHTTP2_HEADERS && takes_skipped_id(http2, header->stream_id))
        return nghttp2_session_terminate_session(session, NGHTTP2_PROTOCOL_ERROR);
    http2->continuations = header->type == NGHTTP2_CONTINUATION ? http2->continuations + 1 : 0;
    if (now - http2->resets_since_ms > RESETS_PERIOD_MS) {
        http2->resets_since_ms = now;
        http2->resets = 0;
    }
    http2->resets += header->type == NGHTTP2_RST_STREAM;
    if (http2->continuations > CONTINUATIONS_MAX)
        return give_up_on(http2, "it sent a flood of CONTINUATION frames");
    return http2->resets > RESETS_MAX ? give_up_on(http2, "it sent a flood of resets") : 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct session *ours = ((struct http2 *)context)->peer->session;

    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;

    struct stream *stream = stream_new(ours, ours->connection);

    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->client.id = frame->hd.stream_id;
    return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, stream);
}

/* nghttp2 has already validated the field. */
static void take_field(struct stream *stream, struct span name, struct span value)
{
    struct flow *flow = &stream->request;
    struct head *head = &flow->head;
    struct fields *fields = flow->received == PROGRESS_NONE ? &head->fields : &flow->trailers;
    uint64_t length = 0;

    flow->field_bytes += name.len + value.len + strlen(": \r\n");
    if (flow->field_bytes > HEAD_SIZE_MAX || fields->count == FIELD_COUNT_MAX)
        stream_deny(stream, 431, NULL,
                    reason_with(REASON_MALFORMED_REQUEST,
                                "its headers are longer than 128 KiB, or more than 1024"));
    else if (span_is(name, ":method"))
        head->method = arena_copy(&stream->arena, value);
    else if (span_is(name, ":path"))
        head->target = arena_copy(&stream->arena, value);
    else if (span_is(name, ":authority"))
        head->authority = arena_copy(&stream->arena, value);
    else if (span_is(name, "content-length") && fields == &head->fields &&
             span_to_number(value, INT64_MAX, &length))
        head->length = (int64_t)length;
    else if (!span_starts_with(name, SPAN(":")))
        fields_add(fields, &stream->arena, arena_copy(&stream->arena, name),
                   arena_copy(&stream->arena, value));
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                     void *context)
{
    struct stream *stream = http2_stream(context, frame->hd.stream_id);

    (void)session, (void)flags;
    if (stream && !stream_is_halted(stream))
        take_field(stream, span_bytes(name, name_len), span_trim(span_bytes(value, value_len)));
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t len, void *context)
{
    struct stream *stream = http2_stream(context, id);
    bool is_wanted = stream && !stream_is_halted(stream) && !stream->client.discards;

    (void)session, (void)flags;
    return http2_take_data(context, id, is_wanted ? &stream->request : NULL,
                           span_bytes(bytes, len));
}

/* HTTP/1.1 allows only one Cookie header (RFC 9113, section 8.2.3). */
static void join_cookies(struct stream *stream, struct fields *fields)
{
    struct span joined = SPAN("");

    for (size_t i = 0; i < fields->count; i++)
        if (field_is(&fields->items[i], "cookie"))
            joined =
                arena_join(&stream->arena,
                           arena_join(&stream->arena, joined, joined.len ? SPAN("; ") : SPAN("")),
                           fields->items[i].value);
    fields_remove(fields, SPAN("cookie"));
    if (joined.len)
        fields_add(fields, &stream->arena, SPAN("cookie"), joined);
}

static void finish_head(struct stream *stream, bool ends_stream)
{
    struct head *head = &stream->request.head;
    const struct field *host = fields_find(&head->fields, "host");

    if (host && head->authority.len == 0)
        head->authority = host->value;
    if (host && !span_equal_nocase(host->value, head->authority))
        stream_deny(stream, 421, NULL, reason_of(REASON_AUTHORITY_MISMATCH));
    fields_remove(&head->fields, SPAN("host"));
    fields_drop_hop_by_hop(&head->fields);
    join_cookies(stream, &head->fields);
    head->bodiless = ends_stream;
    stream->request.received = PROGRESS_HEAD;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct stream *stream = http2_stream(context, frame->hd.stream_id);
    bool ends_stream = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    (void)session;
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (stream->request.received == PROGRESS_NONE)
        finish_head(stream, ends_stream);
    if (ends_stream) {
        fields_drop_hop_by_hop(&stream->request.trailers);
        stream->request.received = PROGRESS_WHOLE;
    }
    return 0;
}

static int on_invalid_frame(nghttp2_session *session, const nghttp2_frame *frame, int error,
                            void *context)
{
    struct stream *stream = http2_stream(context, frame->hd.stream_id);

    (void)session;
    if (stream && !stream_is_halted(stream) && !stream_outlasts_client(stream)) {
        stream->denied = true;
        stream->reset_code = NGHTTP2_PROTOCOL_ERROR;
        stream_break(stream, reason_with(REASON_MALFORMED_REQUEST, nghttp2_strerror(error)));
    }
    return 0;
}

/* Returns false if the stream was not in the list. */
static bool forget_unwanted(struct http2 *http2, int32_t id)
{
    for (size_t i = 0; i < http2->unwanted_count; i++)
        if (http2->unwanted[i].id == id) {
            http2->unwanted[i] = http2->unwanted[--http2->unwanted_count];
            return true;
        }
    return false;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    struct stream *stream = http2_release_stream(context, id);

    /* curl notices that its last frame has closed the stream only when it receives another
     * frame. */
    if (forget_unwanted(context, id) && code == NGHTTP2_NO_ERROR)
        return nghttp2_submit_ping(session, 0, NULL);
    if (!stream || stream_outlasts_client(stream))
        return 0;
    if (stream->response.sent != PROGRESS_WHOLE) {
        stream->reset_code = code;
        /* nghttp2 itself resets a stream whose body does not match its Content-Length. */
        stream->denied |= code == NGHTTP2_PROTOCOL_ERROR;
        stream_break(stream, code == NGHTTP2_PROTOCOL_ERROR ? reason_of(REASON_HTTP2_BAD_REQUEST)
                                                            : reason_of(REASON_HTTP2_RESET));
    }
    return 0;
}

static struct result open_server(struct peer *peer)
{
    nghttp2_session_callbacks *callbacks;

    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return RESULT_FAILED;
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    return http2_open(peer, callbacks, HTTP2_FACES_CLIENT);
}

static void submit_head(nghttp2_session *session, struct stream *stream, const struct head *head)
{
    bool is_interim = head->status < 200;
    struct field status = {.name = SPAN(":status"),
                           .value =
                               arena_copy(&stream->arena, span_of(number_text(head->status).text))};
    struct http2_fields list =
        http2_fields_of(stream, &status, 1, &head->fields,
                        is_interim || head->status == 204 ? LENGTH_UNKNOWN : head->length);
    int32_t id = stream->client.id;

    if (stream->arena.failed ||
        (is_interim ? nghttp2_submit_headers(session, 0, id, NULL, list.items, list.count, NULL)
                    : nghttp2_submit_response(session, id, list.items, list.count,
                                              head->bodiless ? NULL : &http2_body)) != 0)
        stream_break(stream, reason_of(REASON_HTTP2_REPLY_UNSENDABLE));
}

/* When curl sees the head of an error reply, it ends its upload short of the Content-Length, and
 * nghttp2 then resets the stream. So the head waits for its body, and both are sent together. */
static bool head_waits(const struct stream *stream)
{
    const struct flow *response = &stream->response;

    if (response->head.status < 300)
        return (response->head.bodiless || response->head.length == 0) && http2_end_waits(stream);
    return stream->request.received != PROGRESS_WHOLE &&
           stream->request.head.length != LENGTH_UNKNOWN && response->filtered != PROGRESS_WHOLE &&
           response->output.len < BACKLOG_MAX && !response->cut_short;
}

/* After a complete reply, a reset with NO_ERROR only asks the client to stop its upload (RFC 9113,
 * section 8.1). But curl treats that reset as a failure and drops the reply, so the gate discards
 * the upload instead. The window for it must be opened before the reply ends, because curl reads
 * nothing after that. */
static void discard_unwanted_upload(nghttp2_session *session, struct stream *stream)
{
    struct leg *leg = &stream->client;

    /* A TE header marks gRPC. Its streams often end this way, and its clients would reset each
     * stream themselves. */
    if (!leg->discards && stream->request.received != PROGRESS_WHOLE &&
        stream->response.received == PROGRESS_WHOLE && !stream->origin.peer &&
        !fields_find(&stream->request.head.fields, "te"))
        leg->discards =
            nghttp2_session_set_local_window_size(session, 0, leg->id, HTTP2_WIDE_WINDOW) == 0;
}

static bool encode(struct peer *peer)
{
    nghttp2_session *session = ((struct http2 *)peer->state)->session;
    struct stream *stream;
    bool moved = false;

    TAILQ_FOREACH (stream, &peer->session->streams, link) {
        if (!stream->client.peer || stream->broken)
            continue;
        discard_unwanted_upload(session, stream);
        for (; stream->interims; stream->interims = stream->interims->next)
            submit_head(session, stream, &stream->interims->head);
        if (stream->response.filtered != PROGRESS_NONE && stream->response.sent == PROGRESS_NONE &&
            !head_waits(stream)) {
            submit_head(session, stream, &stream->response.head);
            stream->response.sent = PROGRESS_HEAD;
            moved = true;
        }
    }
    return http2_encode(peer) || moved;
}

/* Returns false if the reset must be sent at once. */
static bool postpone_reset(struct http2 *http2, struct stream *stream)
{
    int32_t id = stream->client.id;

    discard_unwanted_upload(http2->session, stream);
    if (stream->client.discards && !http2->unwanted)
        http2->unwanted = calloc(HTTP2_STREAMS_MAX, sizeof *http2->unwanted);
    if (!stream->client.discards || !http2->unwanted || http2->unwanted_count == HTTP2_STREAMS_MAX)
        return false;
    http2->unwanted[http2->unwanted_count++] =
        (struct unwanted_upload){.id = id, .since_ms = stream->connection->proxy->now_ms};
    return nghttp2_session_set_stream_user_data(http2->session, id, NULL) == 0;
}

static void detach(struct peer *peer, struct stream *stream)
{
    if (stream->response.sent != PROGRESS_WHOLE)
        http2_reset(peer->state, stream->client.id,
                    stream->reset_code ? stream->reset_code : NGHTTP2_INTERNAL_ERROR);
    else if (!postpone_reset(peer->state, stream))
        http2_reset(peer->state, stream->client.id, NGHTTP2_NO_ERROR);
}

static bool tick(struct peer *peer)
{
    struct http2 *http2 = peer->state;
    size_t before = http2->unwanted_count;

    for (size_t i = before; i-- > 0;) {
        struct unwanted_upload upload = http2->unwanted[i];

        if (peer->session->connection->proxy->now_ms - upload.since_ms < UNWANTED_UPLOAD_MS)
            continue;
        forget_unwanted(http2, upload.id);
        http2_reset(http2, upload.id, NGHTTP2_NO_ERROR);
    }
    return http2->unwanted_count != before;
}

const struct codec http2_server = {.open = open_server,
                                   .decode = http2_decode,
                                   .encode = encode,
                                   .detach = detach,
                                   .close = http2_close,
                                   .tick = tick};
