/* HTTP/2 towards the origin. */
#include "tls-mitm/http/http2.h"

static void finish_head(struct stream *stream, bool ends_stream)
{
    struct head *head = &stream->response.head;

    fields_drop_hop_by_hop(&head->fields);
    if (head->status < 200) {
        stream_pass_interim(stream);
        return;
    }
    head->bodiless = ends_stream || stream_reply_is_bodiless(stream);
    stream->response.received = head->bodiless ? PROGRESS_WHOLE : PROGRESS_HEAD;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct stream *stream = http2_stream(context, frame->hd.stream_id);
    bool ends_stream = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    (void)session;
    if (frame->hd.type == NGHTTP2_GOAWAY)
        ((struct http2 *)context)->peer->spent = true;
    if (!stream || stream_is_settled(stream) ||
        (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (stream->response.received == PROGRESS_NONE) {
        finish_head(stream, ends_stream);
    } else if (ends_stream) {
        fields_drop_hop_by_hop(&stream->response.trailers);
        stream->response.received = PROGRESS_WHOLE;
    }
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    struct stream *stream = http2_release_stream(context, id);

    (void)session;
    if (!stream)
        return 0;
    stream->reset_code = code == NGHTTP2_REFUSED_STREAM ? NGHTTP2_NO_ERROR : code;
    stream_lose_origin(stream, code == NGHTTP2_REFUSED_STREAM, nghttp2_http2_strerror(code));
    return 0;
}

static struct result open_client(struct peer *peer)
{
    nghttp2_session_callbacks *callbacks;

    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return RESULT_FAILED;
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    return http2_open(peer, callbacks, false);
}

static bool adopt(struct peer *peer, struct stream *stream)
{
    nghttp2_session *session = ((struct http2 *)peer->state)->session;
    const struct head *head = &stream->request.head;
    const struct field first[] = {
        {SPAN(":method"), head->method},
        {SPAN(":scheme"), peer->wire->tls ? SPAN("https") : SPAN("http")},
        {SPAN(":authority"), head->authority},
        {SPAN(":path"), head->target},
    };

    /* Past the origin's limit nghttp2 would queue it, out of reach of a reload's review. */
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
        peer->spent = true;
        stream_fail(stream, "the request could not be put into HTTP/2");
        return true;
    }
    leg_attach(&stream->origin, peer);
    stream->origin.id = id;
    stream->request.sent = PROGRESS_HEAD;
    return true;
}

const struct codec http2_client = {open_client, http2_decode, http2_encode,
                                   adopt,       http2_detach, http2_close};
