/* Overwrites real values with '*', in a stream that may be split anywhere. */
#pragma once

#include "base/queue.h"
#include "vault/lease.h"

/* Set `leases` and `count`, and zero the rest. */
struct mask {
    const struct lease *const *leases;
    size_t count;
    struct buffer held; /* a tail that could begin a value, as it came */
    size_t covered;     /* how many of those bytes end a value that was already found */
};

/* Adds to `out` all that can be let go. A failure marks `out`. */
void mask_feed(struct mask *mask, struct span bytes, struct queue *out);
/* The same for the front of a queue, which it takes out. Most bytes pass without a copy. */
void mask_feed_front(struct mask *mask, struct queue *in, struct queue *out);
/* The stream has ended, so what was held begins nothing. It may be used for another. */
void mask_finish(struct mask *mask, struct queue *out);

/* For text that is whole. Returns `text` itself, or a masked copy in `scratch`. */
struct span mask_whole(const struct mask *mask, struct span text, struct buffer *scratch);

void mask_free(struct mask *mask);
