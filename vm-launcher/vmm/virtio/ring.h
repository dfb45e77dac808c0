/* A split virtqueue (virtio 1.2, section 2.7). The guest can change any of it at any time, so each
 * value is read once and then checked. */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

#include "vm-launcher/vmm/memory/memory.h"

enum {
    RING_SIZE_MAX = 1024 /* as QEMU offers it */
};

/* The ring's registers as the driver set them, and our position in it. */
struct ring {
    uint32_t size;
    uint32_t ready;
    uint64_t descriptors;
    uint64_t available;
    uint64_t used;
    uint16_t next;      /* counts the requests that were taken */
    uint16_t parked;    /* of those, how many are not completed yet */
    uint16_t announced; /* the count of completed ones, when an interrupt was last considered */
};

struct vectors {
    struct iovec *items;
    size_t count;
};

/* One request. */
struct descriptor_chain {
    uint16_t head;
    struct vectors readable;
    struct vectors writable;
    struct iovec storage[RING_SIZE_MAX];
};

enum ring_status {
    RING_BROKEN,
    RING_EMPTY,
    RING_HAS_REQUEST,
};

/* Returns whether the ring has a valid size, and lies in the guest's memory. */
bool ring_is_valid(const struct ring *ring, const struct guest_memory *memory);

/* Reads the oldest request, which stays in the ring until it is completed. */
enum ring_status ring_peek(const struct ring *ring, const struct guest_memory *memory,
                           struct descriptor_chain *chain);
/* `chain` must come from ring_peek(), and `ring` must not have changed since. */
void ring_complete(struct ring *ring, const struct guest_memory *memory,
                   const struct descriptor_chain *chain, size_t written);
/* In place of ring_complete(): lets later requests pass, until ring_complete_parked(). */
void ring_park(struct ring *ring);
void ring_complete_parked(struct ring *ring, const struct guest_memory *memory, uint16_t head,
                          size_t written);

/* Returns whether the driver wants an interrupt for the requests completed since the last call. */
bool ring_take_interrupt(struct ring *ring, const struct guest_memory *memory,
                         bool has_event_index);

size_t vectors_size(struct vectors vectors);
/* Each moves `vectors` on by `len` bytes, and returns false if it has fewer. */
bool vectors_skip(struct vectors *vectors, size_t len);
bool vectors_read(struct vectors *vectors, void *to, size_t len);
bool vectors_write(struct vectors *vectors, const void *from, size_t len);
