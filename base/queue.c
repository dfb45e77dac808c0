/* A queue is a linked list of chunks. Free chunks wait in a small pool. */
#include "base/queue.h"

#include <stdlib.h>

enum {
    POOL_MAX = 64,
    /* Fewer bytes than this are copied between queues rather than linked. Limits count bytes, so
     * nearly empty chunks would let a queue hold far more memory than its limit. */
    LINKED_MIN = QUEUE_CHUNK_SIZE / 2,
};

struct queue_chunk {
    struct queue_chunk *next;
    size_t start;
    size_t end;
    char bytes[QUEUE_CHUNK_SIZE];
};

static struct queue_chunk *pool;
static size_t pool_size;

static void pool_return(struct queue_chunk *chunk)
{
    if (pool_size == POOL_MAX) {
        free(chunk);
        return;
    }
    chunk->next = pool;
    pool = chunk;
    pool_size++;
}

static struct queue_chunk *pool_take(void)
{
    struct queue_chunk *chunk = pool ? pool : malloc(sizeof *chunk);

    if (pool) {
        pool = pool->next;
        pool_size--;
    }
    if (chunk) {
        chunk->next = NULL;
        chunk->start = chunk->end = 0;
    }
    return chunk;
}

static bool last_has_room(const struct queue *queue)
{
    return queue->last && queue->last->end < QUEUE_CHUNK_SIZE;
}

static void link_chunks(struct queue *queue, struct queue_chunk *first, struct queue_chunk *last)
{
    *(queue->last ? &queue->last->next : &queue->first) = first;
    queue->last = last;
}

char *queue_room(struct queue *queue, size_t *size)
{
    if (queue->failed)
        return NULL;
    if (last_has_room(queue)) {
        *size = QUEUE_CHUNK_SIZE - queue->last->end;
        return queue->last->bytes + queue->last->end;
    }
    queue->spare = pool_take();
    queue->failed = !queue->spare;
    *size = QUEUE_CHUNK_SIZE;
    return queue->spare ? queue->spare->bytes : NULL;
}

void queue_commit(struct queue *queue, size_t len)
{
    if (queue->spare && len)
        link_chunks(queue, queue->spare, queue->spare);
    else if (queue->spare)
        pool_return(queue->spare);
    queue->spare = NULL;
    if (len) {
        queue->last->end += len;
        queue->len += len;
    }
}

void queue_add(struct queue *queue, struct span bytes)
{
    struct queue_chunk *last = queue->last;
    size_t size;

    if (last && !queue->failed && bytes.len && bytes.len <= QUEUE_CHUNK_SIZE - last->end) {
        memcpy(last->bytes + last->end, bytes.data, bytes.len);
        last->end += bytes.len;
        queue->len += bytes.len;
        return;
    }
    for (char *room; bytes.len && (room = queue_room(queue, &size));) {
        struct span part = span_first(bytes, size);

        memcpy(room, part.data, part.len);
        queue_commit(queue, part.len);
        bytes = span_after(bytes, part.len);
    }
}

struct span queue_front(const struct queue *queue)
{
    const struct queue_chunk *first = queue->first;

    return first ? span_bytes(first->bytes + first->start, first->end - first->start) : SPAN("");
}

void queue_drop(struct queue *queue, size_t len)
{
    while (len && queue->first) {
        struct queue_chunk *first = queue->first;
        size_t part = span_first(queue_front(queue), len).len;

        first->start += part;
        queue->len -= part;
        len -= part;
        if (first->start < first->end)
            break;
        queue->first = first->next;
        if (!queue->first)
            queue->last = NULL;
        pool_return(first);
    }
}

size_t queue_gather(const struct queue *queue, struct iovec *vectors, size_t count)
{
    size_t used = 0;

    for (struct queue_chunk *chunk = queue->first; chunk && used < count; chunk = chunk->next)
        vectors[used++] = (struct iovec){.iov_base = chunk->bytes + chunk->start,
                                         .iov_len = chunk->end - chunk->start};
    return used;
}

size_t queue_peek(const struct queue *queue, void *to, size_t size)
{
    size_t copied = 0;

    for (const struct queue_chunk *chunk = queue->first; chunk && copied < size;
         chunk = chunk->next) {
        struct span part = span_bytes(chunk->bytes + chunk->start, chunk->end - chunk->start);

        part = span_first(part, size - copied);
        memcpy((char *)to + copied, part.data, part.len);
        copied += part.len;
    }
    return copied;
}

size_t queue_take(struct queue *queue, void *to, size_t size)
{
    size_t taken = queue_peek(queue, to, size);

    queue_drop(queue, taken);
    return taken;
}

static void move_chunk(struct queue *from, struct queue *to)
{
    struct queue_chunk *chunk = from->first;

    from->first = chunk->next;
    from->last = from->first ? from->last : NULL;
    from->len -= chunk->end - chunk->start;
    to->len += chunk->end - chunk->start;
    chunk->next = NULL;
    link_chunks(to, chunk, chunk);
}

void queue_move_some(struct queue *from, struct queue *to, size_t len)
{
    for (struct span part; (part = span_first(queue_front(from), len)).len; len -= part.len) {
        if (part.len == queue_front(from).len && !to->failed &&
            (!to->last || (part.len >= LINKED_MIN && to->last->end >= LINKED_MIN))) {
            move_chunk(from, to);
            continue;
        }
        queue_add(to, part);
        queue_drop(from, part.len);
    }
}

void queue_move(struct queue *from, struct queue *to)
{
    if (to->failed || (to->len && from->len < LINKED_MIN)) {
        queue_move_some(from, to, from->len);
    } else if (from->first) {
        link_chunks(to, from->first, from->last);
        to->len += from->len;
    }
    to->failed |= from->failed;
    *from = (struct queue){.failed = from->failed};
}

void queue_clear(struct queue *queue)
{
    queue_drop(queue, queue->len);
}
