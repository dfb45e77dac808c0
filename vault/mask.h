/* Overwrites real values with '*', in a stream that may be split anywhere.
 *
 * The last bytes of a piece wait for the next piece if a value could start in them. A sandbox may
 * choose those bytes and see whether they wait, so only public facts decide: a value's length, its
 * alphabet, and the prefix that its placeholder shows. */
#pragma once

#include "base/queue.h"
#include "vault/lease.h"

/* Set the first three fields, and zero the rest. The leases are of one list. */
struct mask {
    const struct lease *const *leases;
    size_t count;
    /* Base64 and hex too. In a sandbox's output those stay, so that it can carry any data intact.
     */
    bool covers_encodings;
    bool has_found;     /* a value, since the stream began */
    struct buffer held; /* the tail in which a value could start, as it came */
    size_t covered;     /* how many of those bytes end a value that was already found */
    size_t shown;       /* how many of them mask_pause() has let go */
};

/* Adds to `out` all that can be let go. A failure marks `out`. */
void mask_feed(struct mask *mask, struct span bytes, struct queue *out);
/* The same for the front of a queue, which it takes out. Most bytes pass without a copy. */
void mask_feed_front(struct mask *mask, struct queue *in, struct queue *out);
/* The same, only to set `has_found` and `held`. False without memory. */
MUST_USE bool mask_scan(struct mask *mask, struct span bytes);

/* Goes on with the stream that `scanned` has searched, all of which was let go. */
void mask_take_over(struct mask *mask, struct mask *scanned);

static inline bool mask_is_holding(const struct mask *mask)
{
    return mask->held.len > mask->shown;
}

/* It is holding so few bytes that they would not give a value away: under 8, and no more than a
 * quarter of any. */
bool mask_holds_little(const struct mask *mask);

/* Someone waits for what is held, so it is let go. If it is a value's start, and too long to be a
 * guess, it is masked. In any case the rest of that value will be. */
void mask_pause(struct mask *mask, struct queue *out);
/* The stream has ended, so what was held begins nothing. It may be used for another. */
void mask_finish(struct mask *mask, struct queue *out);

/* For text that is whole. Returns `text` itself, or a masked copy in `scratch`. */
struct span mask_whole(const struct mask *mask, struct span text, struct buffer *scratch);

/* Nothing that it masks is longer. A sandbox may learn this. */
size_t mask_reach(const struct mask *mask);

void mask_free(struct mask *mask);
