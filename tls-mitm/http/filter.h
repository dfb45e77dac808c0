/* What a stream passes on its way. Each filter is a file in filters/ and a row in filter.c.
 * A hook may end the stream with stream_deny() or stream_fail(); what it returns is then ignored.
 */
#pragma once

#include "tls-mitm/http/stream.h"

enum step {
    STEP_WAIT, /* call again once anything has happened on this connection */
    STEP_DONE,
    STEP_TAP, /* from a head hook: done, and the body is to go through this filter */
};

struct body {
    struct queue *in;
    struct queue *out;
    bool ended; /* nothing more will be added to `in` */
};

/* Any may be NULL. `state` is the filter's own for this stream, and starts as zeros. */
struct filter_hooks {
    /* A request's head, or a final reply's (101 is one). Nothing is sent on until all pass it. */
    enum step (*head)(struct stream *stream, struct head *head, void *state);
    /* Moves bytes from `in` to `out`, and stops when `out` has BACKLOG_MAX. It is called again and
     * again, also with nothing new. What it leaves in `in` holds the sender back, and no more is
     * added at BACKLOG_MAX. STEP_DONE says that the body has ended and all of it is in `out`. */
    enum step (*body)(struct stream *stream, struct body *body, void *state);
    /* Trailers, and the fields of a 1xx reply. */
    void (*other_fields)(struct stream *stream, struct fields *fields, void *state);
};

struct filter {
    size_t state_size;
    struct filter_hooks request;
    struct filter_hooks response;
    /* The policy was replaced, or the request has had to wait. Called if this filter has passed the
     * request's head. May be NULL. */
    void (*review)(struct stream *stream, void *state);
    /* At the stream's end, however far it got. May be NULL. */
    void (*release)(void *state);
};

extern const struct filter filter_exposure;
extern const struct filter filter_host;
extern const struct filter filter_rules;
extern const struct filter filter_tunnel;
extern const struct filter filter_limits;
extern const struct filter filter_git;
extern const struct filter filter_git_lfs;
extern const struct filter filter_mask;
extern const struct filter filter_llm;
extern const struct filter filter_issuers;
extern const struct filter filter_swap;
extern const struct filter filter_alt_svc;

/* For the stream and its session. */
/* Takes both directions as far as they can go. Returns whether anything changed. */
bool filters_run(struct stream *stream);
void filters_pass_interim(struct stream *stream, struct fields *fields);
void filters_review(struct stream *stream);
void filters_release(struct stream *stream);
