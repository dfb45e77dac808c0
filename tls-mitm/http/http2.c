/* Drives nghttp2 for both the client and the server: settings, flow control and bodies. */
#include "tls-mitm/http/http2.h"

#include "base/text.h"
#include "tls-mitm/http/reply_head.h"

enum {
    FRAME_HEADER_SIZE = 9,
    /* How many bytes of one stream the gate may buffer. The origin needs the larger window, because
     * its round trips are longer. */
    CLIENT_WINDOW = 256 << 10,
    ORIGIN_WINDOW = 1 << 20,
};

static struct leg *leg_of(const struct http2 *http2, struct stream *stream)
{
    return http2->faces_client ? &stream->client : &stream->origin;
}

static struct flow *incoming(const struct http2 *http2, struct stream *stream)
{
    return http2->faces_client ? &stream->request : &stream->response;
}

static struct flow *outgoing(const struct http2 *http2, struct stream *stream)
{
    return http2->faces_client ? &stream->response : &stream->request;
}

struct stream *http2_stream(const struct http2 *http2, int32_t id)
{
    return nghttp2_session_get_stream_user_data(http2->session, id);
}

struct stream *http2_release_stream(struct http2 *http2, int32_t id)
{
    struct stream *stream = http2_stream(http2, id);

    if (stream) {
        http2->moved = true;
        leg_release(leg_of(http2, stream));
    }
    return stream;
}

static nghttp2_nv pair_of(struct field field)
{
    return (nghttp2_nv){.name = (uint8_t *)field.name.data,
                        .value = (uint8_t *)field.value.data,
                        .namelen = field.name.len,
                        .valuelen = field.value.len};
}

/* nghttp2 copies the fields, and puts their names in lower case. */
struct http2_fields http2_fields_of(struct stream *stream, const struct field *first,
                                    size_t first_count, const struct fields *fields, int64_t length)
{
    struct http2_fields list = {
        .items =
            arena_alloc(&stream->arena, (first_count + fields->count + 1) * sizeof(nghttp2_nv))};

    if (!list.items)
        return list;
    for (size_t i = 0; i < first_count; i++)
        list.items[list.count++] = pair_of(first[i]);
    for (size_t i = 0; i < fields->count; i++)
        list.items[list.count++] = pair_of(fields->items[i]);
    if (length != LENGTH_UNKNOWN)
        list.items[list.count++] = pair_of((struct field){
            .name = SPAN("content-length"),
            .value = arena_copy(&stream->arena, span_of(number_text((uint64_t)length).text))});
    return list;
}

bool http2_end_waits(const struct stream *stream)
{
    const struct flow *request = &stream->request;

    return stream->response.head.status < 300 && stream->origin.peer &&
           !stream_is_delivered(stream) &&
           (request->received == PROGRESS_WHOLE || request->head.length != LENGTH_UNKNOWN);
}

static ssize_t measure_body(nghttp2_session *session, int32_t id, uint8_t *unused, size_t size,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct http2 *http2 = context;
    struct stream *stream = http2_stream(http2, id);

    (void)unused, (void)source;
    if (!stream)
        return NGHTTP2_ERR_DEFERRED; /* the stream is about to be reset */

    struct flow *flow = outgoing(http2, stream);
    bool halted = http2->faces_client ? stream->broken : stream_is_halted(stream);
    bool is_last = flow->filtered == PROGRESS_WHOLE && flow->output.len <= size;

    if (halted || (flow->output.len == 0 && !is_last) ||
        (is_last && http2->faces_client && http2_end_waits(stream))) {
        leg_of(http2, stream)->deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY | (is_last ? NGHTTP2_DATA_FLAG_EOF : 0);
    if (is_last && flow->trailers.count) {
        struct http2_fields list =
            http2_fields_of(stream, NULL, 0, &flow->trailers, LENGTH_UNKNOWN);

        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (!list.items || nghttp2_submit_trailer(session, id, list.items, list.count) != 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)(flow->output.len < size ? flow->output.len : size);
}

const nghttp2_data_provider http2_body = {.read_callback = measure_body};

static int send_body(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                     size_t len, nghttp2_data_source *source, void *context)
{
    struct http2 *http2 = context;
    struct stream *stream = http2_stream(http2, frame->hd.stream_id);
    struct flow *flow = outgoing(http2, stream);
    struct queue *out = &http2->peer->wire->out;

    (void)session, (void)source;
    queue_add(out, span_bytes(header, FRAME_HEADER_SIZE));
    if (http2->faces_client)
        queue_move_some(&flow->output, out, len);
    else
        stream_send_and_keep(stream, out, len);
    flow->bytes_sent += len;
    http2->moved = true;
    return out->len < BACKLOG_MAX ? 0 : NGHTTP2_ERR_PAUSE;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    struct stream *stream = http2_stream(http2, frame->hd.stream_id);

    (void)session;
    if (stream && (frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS) &&
        frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        outgoing(http2, stream)->sent = PROGRESS_WHOLE;
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR) {
        http2->peer->failure = "it broke the rules of HTTP/2";
        http2->peer->misbehaved = true;
    }
    return 0;
}

/* The connection's window is reopened at once, and only a stream's window slows a sender. So a slow
 * reader stalls only its own stream. */
int http2_take_data(struct http2 *http2, int32_t id, struct flow *flow, struct span bytes)
{
    if (flow) {
        queue_add(&flow->input, bytes);
        flow->bytes_received += bytes.len;
    }

    int status = flow ? nghttp2_session_consume_connection(http2->session, bytes.len)
                      : nghttp2_session_consume(http2->session, id, bytes.len);

    return status ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int start_session(struct http2 *http2, const nghttp2_session_callbacks *callbacks)
{
    const nghttp2_settings_entry settings[] = {
        {.settings_id = NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
         .value = http2->faces_client ? CLIENT_WINDOW : ORIGIN_WINDOW},
        {.settings_id = http2->faces_client ? NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS
                                            : NGHTTP2_SETTINGS_ENABLE_PUSH,
         .value = http2->faces_client ? HTTP2_STREAMS_MAX : 0},
    };
    nghttp2_option *option;
    int status = nghttp2_option_new(&option);

    if (status != 0)
        return status;
    nghttp2_option_set_no_auto_window_update(option, 1);
    /* The server remembers the last 100 closed streams, so that it can report an error to a client
     * that still sends on one. */
    nghttp2_option_set_no_closed_streams(option, !http2->faces_client);
    /* Otherwise nghttp2 would reset a reply because of headers that an HTTP/1.1 client accepts. */
    nghttp2_option_set_no_http_messaging(option, !http2->faces_client);
    nghttp2_option_set_max_send_header_block_length(option, 2 * (size_t)REPLY_HEAD_SIZE_MAX);
    /* RFC 9113 forbids spaces around a value, and real servers send them. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, 1);
    status = http2->faces_client
                 ? nghttp2_session_server_new2(&http2->session, callbacks, http2, option)
                 : nghttp2_session_client_new2(&http2->session, callbacks, http2, option);
    nghttp2_option_del(option);
    if (status == 0)
        status = nghttp2_submit_settings(http2->session, 0, settings, COUNT_OF(settings));
    return status ? status
                  : nghttp2_session_set_local_window_size(http2->session, 0, 0, HTTP2_WIDE_WINDOW);
}

struct result http2_open(struct peer *peer, nghttp2_session_callbacks *callbacks,
                         enum http2_side side)
{
    struct http2 *http2 = peer->state = calloc(1, sizeof *http2);

    nghttp2_session_callbacks_set_send_data_callback(callbacks, send_body);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    if (http2)
        *http2 = (struct http2){.peer = peer, .faces_client = side == HTTP2_FACES_CLIENT};

    bool started = http2 && start_session(http2, callbacks) == 0;

    nghttp2_session_callbacks_del(callbacks);
    return result_from(started);
}

void http2_close(struct peer *peer)
{
    struct http2 *http2 = MOVE(peer->state);

    if (!http2)
        return;
    nghttp2_session_del(http2->session);
    free(http2->unwanted);
    free(http2);
}

bool http2_decode(struct peer *peer)
{
    struct http2 *http2 = peer->state;
    struct wire *wire = peer->wire;
    bool moved = wire->in.len;

    while (wire->in.len && !peer->failure) {
        struct span bytes = queue_front(&wire->in);
        ssize_t len =
            nghttp2_session_mem_recv(http2->session, (const uint8_t *)bytes.data, bytes.len);

        if (len < 0 && !peer->failure)
            peer->failure = nghttp2_strerror((int)len);
        peer->misbehaved = len < 0;
        queue_drop(&wire->in, bytes.len);
    }
    if (!wire->ended || peer->failure)
        return moved;
    /* No stream can continue without the peer's window updates. */
    if (peer->stream_count)
        peer->failure = wire->fault ? wire->fault : "it closed the connection";
    moved |= !peer->is_draining || peer->failure;
    peer->is_draining = true;
    return moved;
}

/* Fails the connection if a frame could not be queued, because its stream would hang. */
static void fail_if_fatal(struct http2 *http2, int status)
{
    if (nghttp2_is_fatal(status) && !http2->peer->failure)
        http2->peer->failure = nghttp2_strerror(status);
}

static void update_flow_control(struct http2 *http2, struct stream *stream)
{
    struct leg *leg = leg_of(http2, stream);
    const struct flow *in = incoming(http2, stream);
    const struct flow *out = outgoing(http2, stream);
    /* A filter may have added bytes to the queue, so it can hold more than was received. */
    uint64_t drained = in->bytes_received > in->input.len ? in->bytes_received - in->input.len : 0;

    if (drained > leg->acknowledged) {
        fail_if_fatal(http2, nghttp2_session_consume_stream(http2->session, leg->id,
                                                            drained - leg->acknowledged));
        leg->acknowledged = drained;
    }
    if (leg->deferred && (out->output.len || out->filtered == PROGRESS_WHOLE)) {
        leg->deferred = false;
        fail_if_fatal(http2, nghttp2_session_resume_data(http2->session, leg->id));
    }
}

bool http2_encode(struct peer *peer)
{
    struct http2 *http2 = peer->state;
    struct queue *out = &peer->wire->out;
    struct stream *stream;

    http2->moved = false;
    TAILQ_FOREACH (stream, &peer->session->streams, link)
        if (leg_of(http2, stream)->peer == peer)
            update_flow_control(http2, stream);
    while (out->len < BACKLOG_MAX) {
        const uint8_t *bytes;
        ssize_t len = nghttp2_session_mem_send(http2->session, &bytes);

        if (len < 0)
            peer->failure = nghttp2_strerror((int)len);
        if (len <= 0)
            break;
        queue_add(out, span_bytes(bytes, (size_t)len));
        http2->moved = true;
    }
    if (!nghttp2_session_want_read(http2->session) && !nghttp2_session_want_write(http2->session))
        peer->is_draining = true;
    return http2->moved;
}

void http2_reset(struct http2 *http2, int32_t id, uint32_t code)
{
    nghttp2_session_set_stream_user_data(http2->session, id, NULL);
    fail_if_fatal(http2, nghttp2_submit_rst_stream(http2->session, 0, id, code));
}
