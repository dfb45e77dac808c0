#include "tls-mitm/http/pool.h"

#include "base/clock.h"
#include "tls-mitm/http/session.h"

enum {
    RESTING_MAX = 64,
    RESTED_MS = 100, /* less than this is a pause between the requests of a busy client */
    PARKED_MAX = 128,
    PARKED_MAX_MS = 10 * 1000,
    FRESH_MS = 1000, /* gunicorn, the least patient of common servers, waits two seconds */
};

static void join(struct origin_line *line, struct origin *origin)
{
    if (line->count++ == 0)
        TAILQ_INIT(&line->origins);
    TAILQ_INSERT_TAIL(&line->origins, origin, in_line);
    origin->line = line;
}

static struct origin *leave(struct origin_line *line, struct origin *origin)
{
    TAILQ_REMOVE(&line->origins, origin, in_line);
    line->count--;
    origin->line = NULL;
    return origin;
}

void pool_forget(struct origin *origin)
{
    if (origin->line)
        leave(origin->line, origin);
}

void pool_note_idle(struct pool *pool, struct origin *origin)
{
    if (origin->line)
        return;
    origin->idle_since_ms = clock_ms();
    join(&pool->resting, origin);
}

static void close_oldest(struct pool *pool)
{
    origin_free(leave(&pool->parked, TAILQ_FIRST(&pool->parked.origins)), false);
}

void pool_park(struct pool *pool, struct origin *origin)
{
    pool_note_idle(pool, origin);
    origin->destination = origin->peer.session->connection->destination;
    origin_leave(origin);
    origin->dial.connection = NULL;
    wire_hand_over(&origin->wire, NULL);
    if (pool->parked.count == PARKED_MAX)
        close_oldest(pool);
    join(&pool->parked, origin);
}

static void thin_out(struct pool *pool, uint64_t now_ms)
{
    while (pool->resting.count > RESTING_MAX &&
           now_ms - TAILQ_FIRST(&pool->resting.origins)->idle_since_ms >= RESTED_MS)
        pool_park(pool, TAILQ_FIRST(&pool->resting.origins));
}

static bool is_same_place(const struct destination *a, const struct destination *b)
{
    return a->port == b->port && address_equal(a->address, b->address) &&
           strcmp(a->name, b->name) == 0;
}

bool pool_is_http1_place(const struct pool *pool, const struct destination *destination)
{
    for (size_t i = 0; i < pool->http1_place_count && i < HTTP1_PLACES_MAX; i++)
        if (is_same_place(&pool->http1_places[i], destination))
            return true;
    return false;
}

void pool_note_http1_place(struct pool *pool, const struct destination *destination)
{
    if (!pool_is_http1_place(pool, destination))
        pool->http1_places[pool->http1_place_count++ % HTTP1_PLACES_MAX] = *destination;
}

static struct origin *freshest(const struct pool *pool, const struct destination *wanted)
{
    struct origin *found = NULL;
    struct origin *origin;

    TAILQ_FOREACH (origin, &pool->parked.origins, in_line)
        if (is_same_place(&origin->destination, wanted) &&
            (!found || origin->idle_since_ms >= found->idle_since_ms))
            found = origin;
    return found;
}

struct origin *pool_take(struct pool *pool, const struct destination *destination, bool repeatable)
{
    uint64_t now_ms = clock_ms();

    thin_out(pool, now_ms);

    struct origin *origin = freshest(pool, destination);

    if (!origin || now_ms - origin->idle_since_ms > (repeatable ? PARKED_MAX_MS : FRESH_MS))
        return NULL;
    wire_probe(&leave(&pool->parked, origin)->wire);
    if (origin->wire.ended)
        origin_free(MOVE(origin), false);
    return origin;
}

void pool_tick(struct pool *pool)
{
    uint64_t now_ms = clock_ms();

    thin_out(pool, now_ms);
    for (struct origin *origin = TAILQ_FIRST(&pool->parked.origins), *next; origin; origin = next) {
        next = TAILQ_NEXT(origin, in_line);
        if (now_ms - origin->idle_since_ms > PARKED_MAX_MS)
            origin_free(leave(&pool->parked, origin), false);
    }
}

void pool_empty(struct pool *pool)
{
    while (pool->parked.count)
        close_oldest(pool);
}
