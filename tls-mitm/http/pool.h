/* Idle connections to origins, which outlive the sandbox's connection and serve its next one to the
 * same place. That saves a handshake, and a crowd of idle clients holds few origins. */
#pragma once

#include <sys/queue.h>

#include "policy/policy.h"

struct origin;

struct origin_line {
    TAILQ_HEAD(, origin) origins; /* the longest idle first */
    size_t count;
};

enum {
    HTTP1_PLACES_MAX = 32
};

/* A zeroed pool is empty. */
struct pool {
    struct origin_line resting; /* still in their sessions */
    struct origin_line parked;
    struct destination http1_places[HTTP1_PLACES_MAX]; /* the latest that refused HTTP/2 */
    size_t http1_place_count;                          /* ever noted */
    size_t kept_body_bytes; /* of all requests that may have to go to another connection */
};

/* It has no request, and could serve any connection to its destination. */
void pool_note_idle(struct pool *pool, struct origin *origin);
/* It is busy again, or about to be closed. */
void pool_forget(struct origin *origin);
/* Takes an idle one from its session. */
void pool_park(struct pool *pool, struct origin *origin);

/* NULL if there is none. A request that cannot be repeated gets only one that was in use just now,
 * since an origin may be closing the others. */
struct origin *pool_take(struct pool *pool, const struct destination *destination, bool repeatable);

void pool_note_http1_place(struct pool *pool, const struct destination *destination);
bool pool_is_http1_place(const struct pool *pool, const struct destination *destination);

/* Once a second. */
void pool_tick(struct pool *pool);
/* Closes those that no session has. */
void pool_empty(struct pool *pool);
