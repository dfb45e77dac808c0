#include "vm-launcher/files/engine_link.h"

#include <fcntl.h>
#include <linux/vhost_types.h>
#include <linux/virtio_config.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/handover.h"

/* QEMU refuses a server without the last, even though no protocol feature is needed. */
#define FEATURES                                                        \
    (1ULL << VIRTIO_F_VERSION_1 | 1ULL << VIRTIO_RING_F_INDIRECT_DESC | \
     1ULL << VIRTIO_RING_F_EVENT_IDX | 1ULL << VHOST_USER_F_PROTOCOL_FEATURES)

enum {
    RING_INDEX_MASK = 0xff
};

struct message_head {
    uint32_t request, flags, size;
};

union message_body {
    uint64_t number;
    struct vhost_vring_state state;
    struct vhost_vring_addr addresses;
    struct vhost_memory_table table;
};

void engine_link_open(struct engine_link *link, int socket)
{
    *link = (struct engine_link){.socket = socket, .memory = {.fd = -1}};
    for (size_t i = 0; i < VOLUME_RING_COUNT; i++)
        link->rings[i].kick = link->rings[i].call = -1;
}

static bool reply(const struct engine_link *link, uint32_t request, const void *body)
{
    struct {
        struct message_head head;
        char body[sizeof(uint64_t)];
    } message = {.head = {.request = request,
                          .flags = VHOST_USER_VERSION | VHOST_USER_IS_REPLY,
                          .size = sizeof message.body}};

    memcpy(message.body, body, sizeof message.body);
    return write(link->socket, &message, sizeof message) == sizeof message;
}

/* Both engines keep the guest's memory in one file, laid out as memory.h says. */
static bool set_memory(struct engine_link *link, const struct vhost_memory_table *table, int fd)
{
    if (!link->memory.bytes) {
        off_t size = lseek(fd, 0, SEEK_END);
        void *bytes = size > 0 ? mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_NORESERVE, fd, 0)
                               : MAP_FAILED;

        if (bytes == MAP_FAILED)
            return false;
        link->memory = (struct guest_memory){.bytes = bytes, .size = (uint64_t)size, .fd = -1};
    }
    if (table->count > VHOST_REGIONS_MAX)
        return false;
    for (size_t i = 0; i < table->count; i++) {
        const struct vhost_region *region = &table->regions[i];
        const char *start = memory_at(&link->memory, region->guest_address, region->size);

        if (!start || (uint64_t)(start - link->memory.bytes) != region->file_offset)
            return false;
    }
    link->table = *table;
    return true;
}

/* The engine gives a ring's addresses as they are in its own process. */
static uint64_t guest_address_of(const struct engine_link *link, uint64_t address)
{
    for (size_t i = 0; i < link->table.count; i++) {
        const struct vhost_region *region = &link->table.regions[i];

        if (address - region->own_address < region->size)
            return region->guest_address + (address - region->own_address);
    }
    return UINT64_MAX;
}

static void replace_eventfd(int *slot, int *fd)
{
    fd_close(slot);
    *slot = fd_move(fd);
    fcntl(*slot, F_SETFL, O_NONBLOCK);
}

static bool set_up_ring(struct engine_link *link, uint32_t request, union message_body *body,
                        int *fd)
{
    /* Each body starts with the index. */
    uint32_t index = body->state.index & RING_INDEX_MASK;

    if (index >= VOLUME_RING_COUNT)
        return false;

    struct volume_ring *own = &link->rings[index];
    struct ring *ring = &own->ring;

    switch (request) {
    case SET_RING_SIZE:
        ring->size = body->state.num;
        return true;
    case SET_RING_ADDRESSES:
        ring->descriptors = guest_address_of(link, body->addresses.desc_user_addr);
        ring->available = guest_address_of(link, body->addresses.avail_user_addr);
        ring->used = guest_address_of(link, body->addresses.used_user_addr);
        return true;
    case SET_RING_BASE:
        ring->next = ring->announced = (uint16_t)body->state.num;
        ring->parked = 0;
        return true;
    case GET_RING_BASE:
        ring->ready = false;
        fd_close(&own->kick);
        body->state.num = ring->next;
        return reply(link, request, &body->state);
    case SET_RING_KICK:
        replace_eventfd(&own->kick, fd);
        ring->ready = own->kick >= 0 && link->memory.bytes;
        return true;
    case SET_RING_CALL:
        replace_eventfd(&own->call, fd);
        return true;
    default:
        return request == SET_RING_ERROR || request == SET_RING_ENABLE;
    }
}

static bool carry_out(struct engine_link *link, uint32_t request, union message_body *body, int *fd)
{
    switch (request) {
    case GET_FEATURES:
        return reply(link, request, &(uint64_t){FEATURES});
    case SET_FEATURES:
        link->has_event_index = body->number >> VIRTIO_RING_F_EVENT_IDX & 1;
        return true;
    case GET_PROTOCOL_FEATURES:
        return reply(link, request, &(uint64_t){0});
    case SET_PROTOCOL_FEATURES:
    case SET_OWNER:
        return true;
    case SET_MEMORY_TABLE:
        return set_memory(link, &body->table, *fd);
    default:
        return set_up_ring(link, request, body, fd);
    }
}

struct result engine_link_read(struct engine_link *link, struct error *err)
{
    CLEANUP(descriptors_close) struct descriptors with = {.fds = {-1}};
    struct message_head head;
    union message_body body;
    ssize_t len = receive_with(link->socket, &head, sizeof head, &with);

    memset(&body, 0, sizeof body);
    if ((link->is_closed = len <= 0))
        return RESULT_OK;
    if (len != sizeof head || head.size > sizeof body ||
        (head.size && recv(link->socket, &body, head.size, MSG_WAITALL) != head.size) ||
        !carry_out(link, head.request, &body, &with.fds[0]))
        return error_set(err, "the file server cannot follow the engine's request %u",
                         head.request);
    return RESULT_OK;
}
