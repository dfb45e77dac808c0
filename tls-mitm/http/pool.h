/* Idle connections to origins. One that is parked here outlives the sandbox's connection, and
 * serves the next connection to the same destination. That saves a handshake, and lets many idle
 * clients hold few connections to origins. */
#pragma once

#include <sys/queue.h>

#include "policy/policy.h"

struct origin;

struct origin_queue {
    TAILQ_HEAD(, origin) origins; /* the longest idle first */
    size_t count;
};

enum {
    HTTP1_ONLY_MAX = 32
};

/* A zeroed pool is empty. */
struct origin_pool {
    struct origin_queue attached; /* idle, but still attached to their sessions */
    struct origin_queue parked;
    struct destination http1_only[HTTP1_ONLY_MAX]; /* the latest that refused HTTP/2 */
    size_t http1_only_count;                       /* of all that were ever noted */
    size_t kept_body_bytes; /* the size of all request bodies that are kept for a retry */
};

/* Notes that the origin has no request, and could serve any connection to its destination. */
void pool_note_idle(struct origin_pool *pool, struct origin *origin);
/* Notes that the origin is busy again, or is about to be closed. */
void pool_forget(struct origin *origin);
/* Moves an idle origin from its session into the pool. */
void pool_park(struct origin_pool *pool, struct origin *origin);

/* Returns a parked connection to the destination, or NULL. A request that cannot be retried gets
 * only a connection that was in use just now, because the origin may be closing older ones. */
struct origin *pool_take(struct origin_pool *pool, const struct destination *destination,
                         bool repeatable);

void pool_note_http1_only(struct origin_pool *pool, const struct destination *destination);
bool pool_is_http1_only(const struct origin_pool *pool, const struct destination *destination);

/* Closes the connections that have been parked for too long. Call it once a second. */
void pool_tick(struct origin_pool *pool);
/* Closes every parked connection. */
void pool_close_parked(struct origin_pool *pool);
