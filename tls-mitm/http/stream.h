/* A stream is one request and its reply, independent of the connections that carry them. */
#pragma once

#include "tls-mitm/http/head.h"
#include "tls-mitm/transport/connection.h"

enum {
    FILTERS_MAX = 16 /* raise it when filters/filters.def outgrows it */
};

/* How much of a message has passed one stage: receiving, filtering or sending. */
enum message_progress {
    PROGRESS_NONE,
    PROGRESS_HEAD,
    PROGRESS_WHOLE,
};

/* One direction of a stream. A decoder fills it, the filters process it, and an encoder empties
 * it. */
struct flow {
    struct head head;
    struct fields trailers;
    struct queue input;  /* body from the decoder */
    struct queue output; /* body for the encoder */
    enum message_progress received;
    enum message_progress filtered;
    enum message_progress sent;
    int64_t announced_length; /* from an HTTP/2 origin; a filter may change `head.length` */
    uint64_t bytes_received;  /* of the body alone */
    uint64_t bytes_sent;
    size_t field_bytes; /* bytes of headers and trailers received, for the size limit */
    size_t next_filter; /* the first filter that has not passed the head */
    struct body_filter *body_filters; /* the filters that asked for the body */
    bool cut_short;                   /* the sender is gone; what has arrived is still forwarded */
};

/* What is known about a request whose connection to the origin was lost. */
enum request_processing {
    REQUEST_MAYBE_PROCESSED,
    REQUEST_UNPROCESSED, /* the origin has said so, and any request is then safe to retry */
};

/* A 1xx reply that waits for the encoder. */
struct interim {
    struct interim *next;
    struct head head;
};

/* A stream's state on one of its two connections. */
struct leg {
    struct peer *peer; /* NULL while the stream is not on a connection */
    int32_t id;        /* this and the following fields are for HTTP/2 */
    uint64_t acknowledged;
    bool deferred;
    bool discards; /* the rest of the request is dropped, since no origin will read it */
};

struct stream {
    struct connection *connection;
    struct arena arena; /* wiped when the stream ends; a failed allocation ends the stream */
    struct flow request;
    struct flow response;
    /* The request asks for a WebSocket. After a 101, both bodies are its frames. */
    bool wants_websocket;
    bool upgraded;
    /* The other protocols that the request asks to upgrade to. The gate cannot read their bytes. */
    struct span tunnel;

    /* For decisions and the audit record. `method` and `target` never contain a swapped-in
     * secret. */
    struct span method;
    struct span target;
    struct decision decision;
    const char *secrets[EVENT_SECRETS_MAX];
    size_t secret_count;
    bool insists_on_reply; /* see stream_insist_on_reply() */

    /* Filters do not use the remaining fields. */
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
    uint32_t reset_code; /* an HTTP/2 error code to forward */
    bool answered;       /* the gate has replied itself, so filters and origins are done */
    bool broken;         /* the client must be told that the reply will never be complete */
    bool needs_http1;    /* the origin has answered HTTP_1_1_REQUIRED */
    bool has_waited;     /* the request has waited for a connection to an origin */
    bool denied;
    const char *rule;
    struct reason reason;
    uint64_t started_ms;
};

/* Replies with `status`, an X-Keyweir-Denied header and a sentence, and records the request as
 * denied. If the origin's reply has begun, it is cut off instead. The texts are copied, and `rule`
 * may be NULL. The caller may add fields to the reply afterwards. */
void stream_deny(struct stream *stream, unsigned status, const char *rule, struct reason reason);
/* As stream_deny(), for a request that holds a real key. No change of policy would allow that. */
void stream_deny_exposure(struct stream *stream, struct reason reason);
/* As stream_deny(), with a body that the caller supplies. */
void stream_deny_with(struct stream *stream, unsigned status, const char *rule,
                      struct reason reason, const char *content_type, struct span body);
/* As stream_deny(), with the status 429 and a Retry-After header. */
void stream_deny_over_limit(struct stream *stream, struct limit_refusal refusal);
/* As budget_for(), but denies the request and returns false on failure. */
bool stream_find_budget(struct stream *stream, const struct rule *rule, struct budget *budget);
/* Replies in the origin's place, and not as a denial. The record gives `reason`. */
void stream_answer(struct stream *stream, unsigned status, struct reason reason,
                   const char *content_type, struct span body);
/* Replies with 502, after a failure that is not a denial. */
void stream_fail(struct stream *stream, struct reason reason);

/* For a filter that holds back the head until it has seen some of `request.input`. Sends "100
 * Continue" if the client is waiting for that. */
void stream_ask_for_body(struct stream *stream);

/* For a request whose reply must not be lost. Once it is sent, the stream goes on even if its
 * client leaves, until the filter clears `insists_on_reply` or ends the stream. The request gets a
 * connection to the origin that no other stream can stall. */
void stream_insist_on_reply(struct stream *stream);

/* Adds a name to the `secrets` of the request's record. */
void stream_note_secret(struct stream *stream, const char *name);

enum blocking_record_state {
    BLOCKING_RECORD_NONE,
    BLOCKING_RECORD_SENT,
    BLOCKING_RECORD_WRITTEN,
};

/* A blocking record is written at most once for each connection and `key`, and no request leaves
 * the connection until netd has written it. */
enum blocking_record_state stream_blocking_record_state(const struct stream *stream,
                                                        struct span key);
/* Call it only while the key's state is BLOCKING_RECORD_NONE. */
void stream_send_blocking_record(struct stream *stream, struct span key,
                                 const struct audit_event *event);

/* An event with the connection's fields and the request's method and path, without query values. */
struct audit_event stream_event(struct stream *stream, enum event_kind kind);
/* As stream_event(), with the texts allocated in `arena`. */
struct audit_event stream_event_in(const struct stream *stream, enum event_kind kind,
                                   struct arena *arena);

/* Stores a decision about the request, and denies the request unless the decision lets it pass. */
void stream_apply(struct stream *stream, struct decision decision);

/* Returns whether the gate has answered or broken the stream, so that only telling the client is
 * left. */
static inline bool stream_is_halted(const struct stream *stream)
{
    return stream->answered || stream->broken;
}

static inline bool stream_outlasts_client(const struct stream *stream)
{
    return stream->insists_on_reply && stream->attempts && !stream_is_halted(stream);
}

static inline bool stream_wants_upgrade(const struct stream *stream)
{
    return stream->wants_websocket || stream->tunnel.len;
}

/* The functions below are for the session and its codecs, not for filters. */
struct stream *stream_new(struct session *session, struct connection *connection);
bool stream_waits_for_origin(const struct stream *stream);
/* Returns whether the request no longer needs its connection to the origin, which it must have.
 * After an early successful reply, that is so once the request's last byte has been written. */
bool stream_is_delivered(const struct stream *stream);
/* Decides by the reply's status and the request's method, whatever the headers say. */
bool stream_reply_is_bodiless(const struct stream *stream);
/* Forwards the 1xx reply in `response.head`, and clears that for the next head. */
void stream_pass_interim(struct stream *stream);
/* Ends the stream without a reply, or without the rest of its reply. */
void stream_break(struct stream *stream, struct reason reason);
/* Returns whether the request is safe to retry: it has no body, and its method changes nothing. */
bool stream_is_repeatable(const struct stream *stream);
/* Moves `len` bytes of the request's body to `out`, and keeps a copy while there is room. */
void stream_send_and_keep(struct stream *stream, struct queue *out, size_t len);
/* Returns whether the gate has a copy of all the body bytes that it has sent. */
bool stream_can_resend(const struct stream *stream);
void stream_forget_sent(struct stream *stream);
/* Call it when the connection to the origin is lost. The request is retried if that is safe.
 * Otherwise the client gets what has arrived of the reply, or a 502. */
void stream_lose_origin(struct stream *stream, enum request_processing processing,
                        const char *failure);
void stream_record(struct stream *stream);
/* Writes the stream's record, and frees the stream. */
void stream_finish(struct stream *stream);
