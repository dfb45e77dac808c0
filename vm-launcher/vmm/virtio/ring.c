#include "vm-launcher/vmm/virtio/ring.h"

#include <linux/virtio_ring.h>
#include <string.h>

struct ring_parts {
    const volatile struct vring_desc *descriptors;
    struct vring_avail *available;
    struct vring_used *used;
};

static bool locate_parts(const struct ring *ring, const struct guest_memory *memory,
                         struct ring_parts *parts)
{
    uint64_t size = ring->size;

    parts->descriptors = memory_at(memory, ring->descriptors, size * sizeof(struct vring_desc));
    parts->available = memory_at(memory, ring->available,
                                 sizeof(struct vring_avail) + (size + 1) * sizeof(uint16_t));
    parts->used = memory_at(memory, ring->used,
                            sizeof(struct vring_used) + size * sizeof(struct vring_used_elem) +
                                sizeof(uint16_t));
    return size && size <= RING_SIZE_MAX && !(size & (size - 1)) && parts->descriptors &&
           parts->available && parts->used && ring->descriptors % VRING_DESC_ALIGN_SIZE == 0 &&
           ring->available % VRING_AVAIL_ALIGN_SIZE == 0 && ring->used % VRING_USED_ALIGN_SIZE == 0;
}

bool ring_is_valid(const struct ring *ring, const struct guest_memory *memory)
{
    return locate_parts(ring, memory, &(struct ring_parts){0});
}

static uint16_t count_waiting(const struct ring *ring, const struct ring_parts *parts)
{
    return (uint16_t)(__atomic_load_n(&parts->available->idx, __ATOMIC_SEQ_CST) - ring->next);
}

static bool add_buffer(struct descriptor_chain *chain, char *bytes,
                       const struct vring_desc *descriptor)
{
    bool is_writable = descriptor->flags & VRING_DESC_F_WRITE;

    if (!bytes || (!is_writable && chain->writable.count))
        return false;
    chain->storage[chain->readable.count + chain->writable.count] =
        (struct iovec){.iov_base = bytes, .iov_len = descriptor->len};
    (is_writable ? &chain->writable : &chain->readable)->count++;
    chain->writable.items = chain->storage + chain->readable.count;
    return true;
}

/* A chain may continue in one indirect table, but may never be longer than the ring (section
 * 2.7.5.3.1). The length limit also stops a chain that loops. */
static bool follow_chain(const struct ring *ring, const volatile struct vring_desc *table,
                         const struct guest_memory *memory, struct descriptor_chain *chain)
{
    uint32_t table_size = ring->size;
    uint32_t index = chain->head;
    bool is_indirect = false;

    chain->readable = chain->writable = (struct vectors){.items = chain->storage};
    while (index < table_size && chain->readable.count + chain->writable.count < ring->size) {
        struct vring_desc descriptor = table[index];
        void *bytes = memory_at(memory, descriptor.addr, descriptor.len);

        if (descriptor.flags & VRING_DESC_F_INDIRECT) {
            if (is_indirect || !bytes || descriptor.flags & VRING_DESC_F_NEXT ||
                descriptor.addr % _Alignof(struct vring_desc) || descriptor.len % sizeof descriptor)
                return false;
            is_indirect = true;
            table = bytes;
            table_size = descriptor.len / sizeof descriptor;
            index = 0;
        } else if (!add_buffer(chain, bytes, &descriptor)) {
            return false;
        } else if (descriptor.flags & VRING_DESC_F_NEXT) {
            index = descriptor.next;
        } else {
            return true;
        }
    }
    return false;
}

enum ring_status ring_peek(const struct ring *ring, const struct guest_memory *memory,
                           struct descriptor_chain *chain)
{
    struct ring_parts parts;

    if (!ring->ready)
        return RING_EMPTY;
    if (!locate_parts(ring, memory, &parts))
        return RING_BROKEN;

    uint16_t waiting = count_waiting(ring, &parts);

    /* Ask to be notified of the next request. Then look again, since the driver may have added one
     * before it saw that. */
    if (waiting == 0) {
        __atomic_store_n((uint16_t *)&parts.used->ring[ring->size], ring->next, __ATOMIC_SEQ_CST);
        waiting = count_waiting(ring, &parts);
    }
    if (waiting == 0 || waiting > ring->size)
        return waiting ? RING_BROKEN : RING_EMPTY;
    chain->head =
        __atomic_load_n(&parts.available->ring[ring->next % ring->size], __ATOMIC_RELAXED);
    return follow_chain(ring, parts.descriptors, memory, chain) ? RING_HAS_REQUEST : RING_BROKEN;
}

static uint16_t count_completed(const struct ring *ring)
{
    return (uint16_t)(ring->next - ring->parked);
}

void ring_park(struct ring *ring)
{
    ring->next++;
    ring->parked++;
}

void ring_complete_parked(struct ring *ring, const struct guest_memory *memory, uint16_t head,
                          size_t written)
{
    struct ring_parts parts;

    if (!locate_parts(ring, memory, &parts))
        return;
    parts.used->ring[count_completed(ring) % ring->size] =
        (struct vring_used_elem){.id = head, .len = (uint32_t)written};
    ring->parked--;
    __atomic_store_n(&parts.used->idx, count_completed(ring), __ATOMIC_RELEASE);
}

void ring_complete(struct ring *ring, const struct guest_memory *memory,
                   const struct descriptor_chain *chain, size_t written)
{
    ring_park(ring);
    ring_complete_parked(ring, memory, chain->head, written);
}

bool ring_take_interrupt(struct ring *ring, const struct guest_memory *memory, bool has_event_index)
{
    uint16_t before = ring->announced;
    struct ring_parts parts;

    ring->announced = count_completed(ring);
    if (before == ring->announced || !locate_parts(ring, memory, &parts))
        return false;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return !has_event_index ||
           vring_need_event(__atomic_load_n(&parts.available->ring[ring->size], __ATOMIC_RELAXED),
                            ring->announced, before);
}

size_t vectors_size(struct vectors vectors)
{
    size_t size = 0;

    for (size_t i = 0; i < vectors.count; i++)
        size += vectors.items[i].iov_len;
    return size;
}

static bool advance(struct vectors *vectors, char *to, const char *from, size_t len)
{
    for (size_t done = 0; done < len;) {
        if (vectors->count == 0)
            return false;

        struct iovec *first = vectors->items;
        size_t part = len - done < first->iov_len ? len - done : first->iov_len;

        if (to)
            memcpy(to + done, first->iov_base, part);
        if (from)
            memcpy(first->iov_base, from + done, part);
        done += part;
        *first = (struct iovec){.iov_base = (char *)first->iov_base + part,
                                .iov_len = first->iov_len - part};
        if (first->iov_len == 0)
            *vectors = (struct vectors){.items = first + 1, .count = vectors->count - 1};
    }
    return true;
}

bool vectors_skip(struct vectors *vectors, size_t len)
{
    return advance(vectors, NULL, NULL, len);
}

bool vectors_read(struct vectors *vectors, void *to, size_t len)
{
    return advance(vectors, to, NULL, len);
}

bool vectors_write(struct vectors *vectors, const void *from, size_t len)
{
    return advance(vectors, NULL, from, len);
}
