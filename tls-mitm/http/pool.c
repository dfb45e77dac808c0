/* Keeps idle connections to origins in order of age, hands them out, and closes the old ones. */
#include "tls-mitm/http/pool.h"

#include "base/clock.h"
#include "tls-mitm/http/session.h"

enum {
    ATTACHED_MAX = 64,
    /* A shorter idle time is only a pause between a busy client's requests. */
    IDLE_BEFORE_PARKING_MS = 100,
    PARKED_MAX = 128,
    PARKED_MAX_MS = 10 * 1000,
    FRESH_MS = 1000, /* gunicorn has the shortest keep-alive of common servers: two seconds */
};

static void enqueue(struct origin_queue *queue, struct origin *origin)
{
    if (queue->count++ == 0)
        TAILQ_INIT(&queue->origins);
    TAILQ_INSERT_TAIL(&queue->origins, origin, idle_link);
    origin->idle_queue = queue;
}

static struct origin *dequeue(struct origin_queue *queue, struct origin *origin)
{
    TAILQ_REMOVE(&queue->origins, origin, idle_link);
    queue->count--;
    origin->idle_queue = NULL;
    return origin;
}

void pool_forget(struct origin *origin)
{
    if (origin->idle_queue)
        dequeue(origin->idle_queue, origin);
}

void pool_note_idle(struct origin_pool *pool, struct origin *origin)
{
    if (origin->idle_queue)
        return;
    origin->idle_since_ms = clock_ms();
    enqueue(&pool->attached, origin);
}

static void close_oldest(struct origin_pool *pool)
{
    origin_free(dequeue(&pool->parked, TAILQ_FIRST(&pool->parked.origins)), WIRE_ORDERLY);
}

void pool_park(struct origin_pool *pool, struct origin *origin)
{
    pool_note_idle(pool, origin);
    origin->destination = origin->peer.session->connection->destination;
    origin_leave(origin);
    origin->dial.connection = NULL;
    wire_hand_over(&origin->wire, NULL);
    if (pool->parked.count == PARKED_MAX)
        close_oldest(pool);
    enqueue(&pool->parked, origin);
}

static void park_excess(struct origin_pool *pool, uint64_t now_ms)
{
    while (pool->attached.count > ATTACHED_MAX &&
           now_ms - TAILQ_FIRST(&pool->attached.origins)->idle_since_ms >= IDLE_BEFORE_PARKING_MS)
        pool_park(pool, TAILQ_FIRST(&pool->attached.origins));
}

static bool is_same_destination(const struct destination *a, const struct destination *b)
{
    return a->port == b->port && address_equal(a->address, b->address) &&
           strcmp(a->name, b->name) == 0;
}

bool pool_is_http1_only(const struct origin_pool *pool, const struct destination *destination)
{
    for (size_t i = 0; i < pool->http1_only_count && i < HTTP1_ONLY_MAX; i++)
        if (is_same_destination(&pool->http1_only[i], destination))
            return true;
    return false;
}

void pool_note_http1_only(struct origin_pool *pool, const struct destination *destination)
{
    if (!pool_is_http1_only(pool, destination))
        pool->http1_only[pool->http1_only_count++ % HTTP1_ONLY_MAX] = *destination;
}

static struct origin *freshest(const struct origin_pool *pool, const struct destination *wanted)
{
    struct origin *found = NULL;
    struct origin *origin;

    TAILQ_FOREACH (origin, &pool->parked.origins, idle_link)
        if (is_same_destination(&origin->destination, wanted) &&
            (!found || origin->idle_since_ms >= found->idle_since_ms))
            found = origin;
    return found;
}

struct origin *pool_take(struct origin_pool *pool, const struct destination *destination,
                         bool repeatable)
{
    uint64_t now_ms = clock_ms();

    park_excess(pool, now_ms);

    struct origin *origin = freshest(pool, destination);

    if (!origin || now_ms - origin->idle_since_ms > (repeatable ? PARKED_MAX_MS : FRESH_MS))
        return NULL;
    wire_probe(&dequeue(&pool->parked, origin)->wire);
    if (origin->wire.ended)
        origin_free(MOVE(origin), WIRE_ORDERLY);
    return origin;
}

void pool_tick(struct origin_pool *pool)
{
    uint64_t now_ms = clock_ms();

    park_excess(pool, now_ms);
    for (struct origin *origin = TAILQ_FIRST(&pool->parked.origins), *next; origin; origin = next) {
        next = TAILQ_NEXT(origin, idle_link);
        if (now_ms - origin->idle_since_ms > PARKED_MAX_MS)
            origin_free(dequeue(&pool->parked, origin), WIRE_ORDERLY);
    }
}

void pool_close_parked(struct origin_pool *pool)
{
    while (pool->parked.count)
        close_oldest(pool);
}
