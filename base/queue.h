/* Bytes in transit, in pooled buffers of one size. A zeroed queue is empty, and an empty queue
 * holds no buffer. The pool belongs to one thread. */
#pragma once

#include <sys/uio.h>

#include "base/span.h"

enum {
    QUEUE_CHUNK_SIZE = 16384, /* one full TLS record */
};

struct queue {
    struct queue_chunk *first;
    struct queue_chunk *last;
    struct queue_chunk *spare; /* between queue_room() and queue_commit() */
    size_t len;
    bool failed; /* bytes were lost for lack of memory; later ones are dropped too */
};

void queue_add(struct queue *queue, struct span bytes);

/* Space at the end to read into, or NULL. queue_commit() must follow, with 0 if none was used. */
char *queue_room(struct queue *queue, size_t *size);
void queue_commit(struct queue *queue, size_t len);

/* The oldest bytes, as far as they are contiguous. */
struct span queue_front(const struct queue *queue);
void queue_drop(struct queue *queue, size_t len);

/* Points at most `count` vectors at the oldest bytes, and returns how many it used. */
size_t queue_gather(const struct queue *queue, struct iovec *vectors, size_t count);
/* Copies up to `size` of the oldest bytes, and returns how many. They stay in the queue. */
size_t queue_peek(const struct queue *queue, void *to, size_t size);

/* Takes out up to `size` bytes, and returns how many. */
size_t queue_take(struct queue *queue, void *to, size_t size);
/* Moves everything to the end of another queue. */
void queue_move(struct queue *from, struct queue *to);
/* The same for the oldest `len` bytes. */
void queue_move_some(struct queue *from, struct queue *to, size_t len);
void queue_clear(struct queue *queue);
