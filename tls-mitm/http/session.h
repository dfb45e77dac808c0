/* An HTTP session: one connection from the sandbox, with its connections to the origin. */
#pragma once

#include "tls-mitm/http/pool.h"
#include "tls-mitm/http/stream.h"
#include "tls-mitm/transport/dial.h"

struct peer;

/* A codec is the client or the server of one version of HTTP. `decode` and `encode` return whether
 * anything changed. */
struct codec {
    struct result (*open)(struct peer *peer);
    bool (*decode)(struct peer *peer);
    bool (*encode)(struct peer *peer);
    /* Clients only. Starts the request on this connection, or returns false if there is no room. */
    bool (*start_request)(struct peer *peer, struct stream *stream);
    /* Called when the stream leaves this connection, whether or not it is complete. */
    void (*detach)(struct peer *peer, struct stream *stream);
    void (*close)(struct peer *peer);
    /* Servers only, and optional. Called once a second. Returns whether there is something to
     * send. */
    bool (*tick)(struct peer *peer);
};

extern const struct codec http1_server;
extern const struct codec http1_client;
extern const struct codec http2_server;
extern const struct codec http2_client;

/* The other end of one connection: the sandbox's client, or an origin. */
struct peer {
    struct session *session;
    struct wire *wire;
    const struct codec *codec; /* NULL until the version is known */
    void *state;
    size_t stream_count;
    bool is_draining;    /* the connection takes no new stream, and closes after its last one */
    const char *failure; /* if set, the connection closes at once */
    bool misbehaved;     /* the failure is a protocol violation */
    bool is_proxy;       /* an upstream proxy: it takes one request, whose start netd has sent */
};

/* One connection to an origin. */
struct origin {
    LIST_ENTRY(origin) link;
    struct peer peer;
    struct wire wire;
    struct dial dial;
    bool http1_only;
    uint64_t dialed_for; /* the number of the stream that caused the dial */
    bool has_slot;       /* it counts against the connection limit */
    uint64_t used_ms;
    struct origin *pooled; /* a connection from the pool, which replaces this one if netd agrees */
    bool is_logged_in;     /* NTLM or Negotiate has logged in the connection itself */

    /* The rest is private to the pool. */
    TAILQ_ENTRY(origin) idle_link;
    struct origin_queue *idle_queue;
    uint64_t idle_since_ms;
    struct destination destination;
};

struct session {
    struct connection *connection;
    struct peer client;
    TAILQ_HEAD(, stream) streams;
    LIST_HEAD(, origin) origins;
    uint64_t last_stream_number;
    struct table blocking_records;
    /* Blocking records still unwritten; no request is sent until this is 0. */
    size_t unwritten_count;
    bool origin_lacks_http2;
    bool lingering;
};

/* Gives the connection the HTTP role. Its wire may be in the middle of a TLS handshake. */
void session_start(struct connection *connection);

/* The next four functions return whether anything changed. */
bool origins_receive(struct session *session);
/* Starts the request on an open connection, or has a new connection dialled. */
bool origins_assign(struct session *session, struct stream *stream);
bool origins_encode(struct session *session);
bool origins_send(struct session *session);
/* Call it when the origin has refused the stream with HTTP_1_1_REQUIRED. */
void origins_require_http1(struct stream *stream);
void origins_watch(struct session *session);
/* Moves the session's idle origins to the pool. */
void origins_park(struct session *session);
/* Closes the origins that have been unused for too long, and fails handshakes that have stalled. */
void origins_expire(struct session *session);
void origins_close_all(struct session *session);
/* Removes the origin from its session. It must have no stream. */
void origin_leave(struct origin *origin);
/* Closes and frees an origin that is in no session. */
void origin_free(struct origin *origin, enum wire_end how);

void leg_attach(struct leg *leg, struct peer *peer);
/* Unlinks the leg without calling the codec's `detach`, for a codec that is done with the
 * stream. */
void leg_release(struct leg *leg);
void leg_detach(struct leg *leg, struct stream *stream);

void blocking_records_free(struct session *session);
