/* Overwrites real values with '*', in a stream that may be split anywhere.
 *
 * The last bytes of a piece wait for the next piece if a value could start in them. A sandbox may
 * choose those bytes and see whether they wait, so only public facts decide: a value's length, its
 * alphabet, and the prefix that its placeholder shows. */
#pragma once

#include "base/queue.h"
#include "vault/lease.h"

/* Set the first three fields, and zero the rest. The leases must belong to one list. */
struct mask {
    const struct lease *const *leases;
    size_t count;
    /* Whether Base64 and hex forms are masked too. They are not in a sandbox's output, so that the
     * output can carry any data intact. */
    bool covers_encodings;
    bool has_found;     /* a value was found since the stream began */
    struct buffer held; /* the tail in which a value could start, as it came */
    size_t covered;     /* how many of those bytes end a value that was already found */
    size_t shown;       /* how many of those bytes mask_pause() has released */
};

/* Adds to `out` all bytes that need not wait. A failure marks `out`. */
void mask_feed(struct mask *mask, struct span bytes, struct queue *out);
/* The same for the bytes at the front of `in`, which are taken out. Most pass without a copy. */
void mask_feed_front(struct mask *mask, struct queue *in, struct queue *out);
/* Only searches, and sets `has_found` and `held`. False without memory. */
MUST_USE bool mask_scan(struct mask *mask, struct span bytes);

/* Continues the stream that `scanned` has searched, whose bytes have all been sent already. */
void mask_take_over(struct mask *mask, struct mask *scanned);

static inline bool mask_is_holding(const struct mask *mask)
{
    return mask->held.len > mask->shown;
}

/* Whether the waiting bytes are too few to give a value away: under 8, and no more than a quarter
 * of any value. */
bool mask_holds_little(const struct mask *mask);

/* Releases the waiting bytes, because a reader needs them now. If they are the start of a value,
 * and too long to be a guess, they are masked. The rest of that value is masked either way. */
void mask_pause(struct mask *mask, struct queue *out);
/* Releases the waiting bytes at the stream's end. The mask can then serve another stream. */
void mask_finish(struct mask *mask, struct queue *out);

/* Masks a complete text. Returns `text` itself, or a masked copy in `scratch`. */
struct span mask_whole(const struct mask *mask, struct span text, struct buffer *scratch);

/* No masked form is longer than this. A sandbox may learn the number. */
size_t mask_reach(const struct mask *mask);

void mask_free(struct mask *mask);
