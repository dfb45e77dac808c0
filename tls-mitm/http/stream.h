/* One request and its reply, apart from the connections that carry them. */
#pragma once

#include "tls-mitm/http/head.h"
#include "tls-mitm/transport/connection.h"

enum {
    FILTERS_MAX = 14
};

/* How far a message has got, at one point on its way. */
enum progress {
    PROGRESS_NONE,
    PROGRESS_HEAD,
    PROGRESS_WHOLE,
};

/* One direction: a decoder fills it, the filters work through it, and an encoder empties it. */
struct flow {
    struct head head;
    struct fields trailers;
    struct queue input;  /* body from the decoder */
    struct queue output; /* body for the encoder */
    enum progress received;
    enum progress filtered;
    enum progress sent;
    int64_t announced_length; /* by an HTTP/2 origin; a filter may change the head's */
    uint64_t bytes_received;  /* of the body */
    uint64_t bytes_sent;
    size_t field_bytes; /* received, to hold them to HEAD_SIZE_MAX */
    size_t next_filter; /* the first that has not passed the head */
    struct tap *taps;   /* the filters that work on the body */
    bool cut_short;     /* its sender is gone; what has come is still passed on */
};

/* A 1xx reply that waits for the encoder. */
struct interim {
    struct interim *next;
    struct head head;
};

/* A stream's place on one connection. */
struct leg {
    struct peer *peer; /* NULL before and after that connection has to do with it */
    int32_t id;        /* the rest is HTTP/2's */
    uint64_t acknowledged;
    bool deferred;
    bool discards; /* the rest of the request, which no origin will take */
};

struct stream {
    struct connection *connection;
    struct arena arena; /* wiped at the stream's end; a failure in it ends the stream */
    struct flow request;
    struct flow response;
    /* The request asks for a WebSocket. After a 101, both bodies are its frames. */
    bool wants_websocket;
    bool upgraded;
    /* Or it asks for these other protocols, whose bytes are opaque. */
    struct span tunnel;

    /* For decisions and the record: these stay as they were before any swap. */
    struct span method;
    struct span target;
    struct decision decision;
    const char *secrets[EVENT_SECRETS_MAX];
    size_t secret_count;

    /* The rest is not for filters. */
    TAILQ_ENTRY(stream) link;
    struct session *session;
    struct leg client;
    struct leg origin;
    struct interim *interims;
    void *filter_states[FILTERS_MAX];
    struct queue sent_body; /* a copy, while an HTTP/2 origin may still refuse the request */
    uint64_t number;        /* within its session */
    unsigned interim_count;
    unsigned attempts;
    uint32_t reset_code; /* HTTP/2's, to pass on */
    bool answered;       /* by us: no filter or origin has to do with it any more */
    bool broken;         /* the client must learn that the reply will never be whole */
    bool needs_http1;    /* the origin has said so */
    bool has_waited;     /* for an origin, or for another after it lost one */
    bool denied;
    const char *rule;
    struct reason reason;
    uint64_t started_ms;
};

/* Answers with `status`, X-Keyweir-Denied and a sentence, and records the request as denied.
 * If the reply has begun, it is cut off. The rule and the reason's details are
 * copied, and `rule` may be NULL. Fields may be added to the reply afterwards. */
void stream_deny(struct stream *stream, unsigned status, const char *rule, struct reason reason);
/* The same for a request that holds a real key, where no change of policy would help. */
void stream_deny_exposure(struct stream *stream, struct reason reason);
/* As stream_deny(), with a body of the caller's. */
void stream_deny_with(struct stream *stream, unsigned status, const char *rule,
                      struct reason reason, const char *content_type, struct span body);
/* With 429 and Retry-After. */
void stream_deny_overdraft(struct stream *stream, struct overdraft overdraft);
/* As budget_for(), and denies the request if there is no room to keep count. */
bool stream_find_budget(struct stream *stream, const struct rule *rule, struct budget *budget);
/* Answers with 502, for trouble that is not the policy's doing. */
void stream_fail(struct stream *stream, struct reason reason);

/* For a filter that holds the head until it has seen some of `request.input`: tells a client that
 * waits for "100 Continue" to go on. */
void stream_ask_for_body(struct stream *stream);

/* Adds a name to the `secrets` of the request's record. */
void stream_note_secret(struct stream *stream, const char *name);

enum first_record_state {
    FIRST_RECORD_NONE,
    FIRST_RECORD_SENT,
    FIRST_RECORD_WRITTEN,
};

/* How far this connection's record under `key` has got. */
enum first_record_state stream_first_record(const struct stream *stream, struct span key);
/* For a key that has none. No request leaves this connection until netd has written it. */
void stream_record_first(struct stream *stream, struct span key, const struct audit_event *event);

/* An event with the connection's fields and the request's method and path, without query values. */
struct audit_event stream_event(struct stream *stream, enum event_kind kind);
/* The same, with its texts in another arena than the stream's. */
struct audit_event stream_event_in(const struct stream *stream, enum event_kind kind,
                                   struct arena *arena);

/* Takes a decision on the request, and denies it unless that passes. */
void stream_apply(struct stream *stream, struct decision decision);

/* Nothing more is to be done for it but to tell the client. */
static inline bool stream_is_settled(const struct stream *stream)
{
    return stream->answered || stream->broken;
}

static inline bool stream_wants_upgrade(const struct stream *stream)
{
    return stream->wants_websocket || stream->tunnel.len;
}

/* For the session and its codecs. */
struct stream *stream_new(struct session *session, struct connection *connection);
bool stream_waits_for_origin(const struct stream *stream);
/* For one that has an origin: its request needs that connection no longer. After an early success,
 * that is when the last byte has been written. */
bool stream_is_delivered(const struct stream *stream);
/* By its status and the request's method, whatever its headers say. */
bool stream_reply_is_bodiless(const struct stream *stream);
/* Passes the 1xx reply in `response.head` on, and makes room for the next head. */
void stream_pass_interim(struct stream *stream);
/* Ends it without a reply, or without the rest of one. */
void stream_break(struct stream *stream, struct reason reason);
/* It has no body, and by its method changes nothing. */
bool stream_is_repeatable(const struct stream *stream);
/* Moves `len` bytes of the request's body to `out`, and keeps a copy while there is room. */
void stream_send_and_keep(struct stream *stream, struct queue *out, size_t len);
/* All of the body that was sent is still at hand. */
bool stream_can_resend(const struct stream *stream);
void stream_forget_sent(struct stream *stream);
/* The origin is gone. The request is repeated if that is safe, as it is when the origin said that
 * it was `untouched`. Else the client gets what has come, or a 502. */
void stream_lose_origin(struct stream *stream, bool untouched, const char *failure);
void stream_record(struct stream *stream);
/* Writes its record, and frees it. */
void stream_finish(struct stream *stream);
