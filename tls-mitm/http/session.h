/* One connection from the sandbox that speaks HTTP, with the connections to its origin. */
#pragma once

#include "tls-mitm/http/stream.h"
#include "tls-mitm/transport/dial.h"

struct peer;

/* One version of HTTP, on one side. `decode` and `encode` return whether anything changed. */
struct codec {
    struct result (*open)(struct peer *peer);
    bool (*decode)(struct peer *peer);
    bool (*encode)(struct peer *peer);
    /* Towards the origin only: starts the request there, if there is room for one more. */
    bool (*adopt)(struct peer *peer, struct stream *stream);
    /* The stream leaves this connection, done or not. */
    void (*detach)(struct peer *peer, struct stream *stream);
    void (*close)(struct peer *peer);
    /* Towards the sandbox only, once a second. Returns whether it has something to send. May be
     * NULL. */
    bool (*tick)(struct peer *peer);
};

extern const struct codec http1_server;
extern const struct codec http1_client;
extern const struct codec http2_server;
extern const struct codec http2_client;

struct peer {
    struct session *session;
    struct wire *wire;
    const struct codec *codec; /* NULL until the version is known */
    void *state;
    size_t stream_count;
    bool spent;          /* it takes no new stream, and ends after its last */
    const char *failure; /* it ends at once */
    bool misbehaved;     /* the failure is a breach of the protocol */
    bool is_proxy;       /* it takes one request, whose start netd has sent */
};

struct origin {
    LIST_ENTRY(origin) link;
    struct peer peer;
    struct wire wire;
    struct dial dial;
    bool http1_only;
    uint64_t dialed_for; /* a stream's number */
    bool has_slot;       /* it counts as one more connection */
    uint64_t used_ms;
    struct origin *kept; /* from the pool; it takes this one's place if netd agrees */
    bool is_personal;    /* a login holds for the whole connection */

    /* The pool's own. */
    TAILQ_ENTRY(origin) in_line;
    struct origin_line *line;
    uint64_t idle_since_ms;
    struct destination destination;
};

struct session {
    struct connection *connection;
    struct peer client;
    TAILQ_HEAD(, stream) streams;
    LIST_HEAD(, origin) origins;
    uint64_t last_stream_number;
    struct table first_records;
    size_t unwritten_count; /* of those; no request leaves until it is 0 */
    bool origin_lacks_http2;
    bool lingering;
};

/* Gives the connection its role. Its wire may be in the middle of a TLS handshake. */
void session_start(struct connection *connection);

/* Each returns whether anything changed. */
bool origins_receive(struct session *session);
/* Finds the stream a connection, or has one dialled. */
bool origins_place(struct session *session, struct stream *stream);
bool origins_encode(struct session *session);
bool origins_send(struct session *session);
/* The origin has refused the stream over HTTP/2, with HTTP_1_1_REQUIRED. */
void origins_require_http1(struct stream *stream);
void origins_watch(struct session *session);
/* Gives the idle ones to the pool. */
void origins_park(struct session *session);
/* Those that have been unused for too long; with `all`, every one. */
void origins_close(struct session *session, bool all);
/* Takes it out of its session, where it must have no stream. */
void origin_leave(struct origin *origin);
/* For one that is in no session. After a `failure`, the origin gets a reset. */
void origin_free(struct origin *origin, bool failure);

void leg_attach(struct leg *leg, struct peer *peer);
/* For a codec that is done with the stream; `detach` is not called. */
void leg_release(struct leg *leg);
void leg_detach(struct leg *leg, struct stream *stream);

void first_records_free(struct session *session);
