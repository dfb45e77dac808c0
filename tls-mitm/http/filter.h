/* A filter checks or changes HTTP requests and their replies, whichever version of HTTP carries
 * them. To add one, define a `struct filter` in a new file in tls-mitm/filters/, and give it a row
 * in filters/filters.def. filters/alt_svc.c is the smallest example, and filters/limits.c is a
 * small one that reads bodies.
 *
 * Any hook may end the stream with stream_deny() or stream_fail(). Its return value is then
 * ignored. */
#pragma once

#include "tls-mitm/http/stream.h"

enum filter_step {
    STEP_WAIT, /* call this hook again when anything happens on the connection */
    STEP_DONE,
    STEP_WANT_BODY, /* from a head hook: done, and the body hook is to get the body */
};

struct body {
    struct queue *in;
    struct queue *out;
    bool ended; /* nothing more will be added to `in` */
};

/* The hooks for one direction. Any of them may be NULL. `state` is this filter's own memory for
 * this stream: `state_size` bytes, which start zeroed. */
struct filter_hooks {
    /* Gets the head of a request, or of a final reply, which includes a 101. Nothing is forwarded
     * until every filter has passed the head. */
    enum filter_step (*head)(struct stream *stream, struct head *head, void *state);
    /* Moves bytes from `in` to `out`, until `out` holds BACKLOG_MAX. It is called repeatedly, even
     * when there are no new bytes. Bytes that it leaves in `in` slow the sender down, because `in`
     * is not filled beyond BACKLOG_MAX. It returns STEP_DONE once the body has ended and all of it
     * is in `out`. */
    enum filter_step (*body)(struct stream *stream, struct body *body, void *state);
    /* Gets trailers, and the fields of a 1xx reply. */
    void (*other_fields)(struct stream *stream, struct fields *fields, void *state);
};

struct filter {
    size_t state_size;
    struct filter_hooks request;
    struct filter_hooks response;
    /* Decides the request again, after the policy was replaced or the request had to wait. It is
     * called only if this filter has passed the request's head. May be NULL. */
    void (*review)(struct stream *stream, void *state);
    /* Frees what `state` holds. It is called when the stream ends, however far it got. May be
     * NULL. */
    void (*release)(void *state);
};

struct filter_table {
    const struct filter *const *rows; /* in the order in which a stream passes them */
    size_t count;
};

/* The functions below are for the stream and its session, not for filters. */
/* Takes the request and the reply as far through the filters as they can go now. Returns whether
 * anything changed. */
bool filters_run(struct stream *stream);
void filters_pass_interim(struct stream *stream, struct fields *fields);
void filters_review(struct stream *stream);
void filters_release(struct stream *stream);
