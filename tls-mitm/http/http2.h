/* What the two sides of HTTP/2 share. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "tls-mitm/http/session.h"

enum {
    HTTP2_STREAMS_MAX = 100,     /* from the sandbox */
    HTTP2_WIDE_WINDOW = 1 << 30, /* where no sender is to be held back */
};

/* A request whose reply is whole, while its client still sends the body. */
struct unwanted_upload {
    int32_t id;
    uint64_t since_ms;
};

struct http2 {
    nghttp2_session *session;
    struct peer *peer;
    bool faces_client;
    bool moved;

    /* Towards the sandbox only. */
    unsigned resets; /* by the client, in the period that began at `resets_since_ms` */
    uint64_t resets_since_ms;
    unsigned continuations; /* of the header block under way */
    int32_t last_id;        /* the highest that the client has used */
    int32_t skipped_after;  /* it last skipped the ids between these two */
    int32_t skipped_before;
    struct unwanted_upload *unwanted; /* room for HTTP2_STREAMS_MAX, or NULL */
    size_t unwanted_count;
};

/* `callbacks` has those of one side; the shared ones are added. Takes them over. */
MUST_USE struct result http2_open(struct peer *peer, nghttp2_session_callbacks *callbacks,
                                  bool faces_client);
void http2_close(struct peer *peer);
bool http2_decode(struct peer *peer);
/* Sends what the streams have ready, and opens the windows of those that were drained. */
bool http2_encode(struct peer *peer);
/* Takes the stream off this connection, and tells the peer why. */
void http2_reset(struct http2 *http2, int32_t id, uint32_t code);
/* Keeps a piece of the body that comes in on this side; `flow` is NULL if nobody wants it. Returns
 * a status for nghttp2. */
int http2_take_data(struct http2 *http2, int32_t id, struct flow *flow, struct span bytes);

/* The reply is a success that came early, and the origin still takes an upload that is sure to end.
 * The reply's end would close the stream, or stall curl, which then reads no window updates. */
bool http2_end_waits(const struct stream *stream);

/* NULL once it has left this connection. */
struct stream *http2_stream(const struct http2 *http2, int32_t id);
/* Takes a stream that nghttp2 has closed off this connection. NULL if it had left already. */
struct stream *http2_release_stream(struct http2 *http2, int32_t id);

/* A head or trailers for nghttp2, in the stream's arena. `first` are the pseudo-headers. */
struct http2_fields {
    nghttp2_nv *items;
    size_t count;
};
struct http2_fields http2_fields_of(struct stream *stream, const struct field *first,
                                    size_t first_count, const struct fields *fields,
                                    int64_t length);

/* Gives nghttp2 the body and trailers of the flow that goes out on this side. */
extern const nghttp2_data_provider http2_body;
