/* The state and functions that the HTTP/2 client and server share. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "tls-mitm/http/session.h"

enum {
    HTTP2_STREAMS_MAX = 100,     /* open at once on a connection from the sandbox */
    HTTP2_WIDE_WINDOW = 1 << 30, /* a window that never slows a sender */
};

/* A request whose reply is complete, while its client is still sending the body. */
struct unwanted_upload {
    int32_t id;
    uint64_t since_ms;
};

enum http2_side {
    HTTP2_FACES_CLIENT,
    HTTP2_FACES_ORIGIN,
};

struct http2 {
    nghttp2_session *session;
    struct peer *peer;
    bool faces_client;
    bool moved;

    /* The rest is used only by the server. */
    unsigned resets; /* sent by the client since `resets_since_ms` */
    uint64_t resets_since_ms;
    unsigned continuations; /* frames in the current header block */
    int32_t last_id;        /* the highest stream id that the client has used */
    int32_t skipped_after;  /* the client last skipped the ids between these two */
    int32_t skipped_before;
    struct unwanted_upload *unwanted; /* room for HTTP2_STREAMS_MAX, or NULL */
    size_t unwanted_count;
};

/* Takes ownership of `callbacks`, which has those of one side, and adds the shared ones. */
MUST_USE struct result http2_open(struct peer *peer, nghttp2_session_callbacks *callbacks,
                                  enum http2_side side);
void http2_close(struct peer *peer);
bool http2_decode(struct peer *peer);
/* Sends what the streams have ready, and reopens the windows of streams whose input was
 * consumed. */
bool http2_encode(struct peer *peer);
/* Takes the stream off this connection, and tells the peer why. */
void http2_reset(struct http2 *http2, int32_t id, uint32_t code);
/* Adds received body bytes to `flow`, or discards them if `flow` is NULL. Returns a status for
 * nghttp2. */
int http2_take_data(struct http2 *http2, int32_t id, struct flow *flow, struct span bytes);

/* Returns whether the end of an early successful reply must wait, because the origin is still
 * reading an upload that is sure to end. Sending the reply's end would close the stream, or stall
 * curl, which then reads no more window updates. */
bool http2_end_waits(const struct stream *stream);

/* Returns NULL once the stream has left this connection. */
struct stream *http2_stream(const struct http2 *http2, int32_t id);
/* Detaches a stream that nghttp2 has closed, and returns it. Returns NULL if it had already left
 * this connection. */
struct stream *http2_release_stream(struct http2 *http2, int32_t id);

/* A head or trailers for nghttp2, in the stream's arena. `first` are the pseudo-headers. */
struct http2_fields {
    nghttp2_nv *items;
    size_t count;
};
struct http2_fields http2_fields_of(struct stream *stream, const struct field *first,
                                    size_t first_count, const struct fields *fields,
                                    int64_t length);

/* Supplies nghttp2 with the body and trailers that this side sends. */
extern const nghttp2_data_provider http2_body;
