/* The volumes. The file server serves the rings itself, and is told where they are by the
 * vhost-user protocol (QEMU's docs/interop/vhost-user.rst). */
#include <linux/vhost_types.h>
#include <linux/virtio_fs.h>

#include "base/handover.h"
#include "vm-launcher/protocol.h"
#include "vm-launcher/vhost_user.h"
#include "vm-launcher/vmm/virtio/table.h"

enum {
    RING_SIZE = 512,   /* enough for a read or a write of 1 MiB */
    WAS_ACTIVATED = 0, /* an index of the device's `persistent_data` */
};

static bool open_fs(struct virtio_device *device)
{
    struct virtio_fs_config config = {.tag = VOLUMES_TAG,
                                      .num_request_queues = VOLUME_RING_COUNT - 1};

    device_configure(device, &config, sizeof config);
    return true;
}

static void send_request(struct virtio_device *device, enum vhost_request request, const void *body,
                         size_t size, struct descriptors with)
{
    struct {
        uint32_t request, flags, size;
        char body[sizeof(struct vhost_memory_table)];
    } message = {.request = request, .flags = VHOST_USER_VERSION, .size = (uint32_t)size};
    size_t len = sizeof message - sizeof message.body + size;

    memcpy(message.body, body, size);
    device->is_broken = device->is_broken ||
                        send_with(device->fd, span_bytes(&message, len), &with) != (ssize_t)len;
}

static void send_memory_table(struct virtio_device *device)
{
    const struct guest_memory *memory = device->memory;
    uint64_t low_size = memory_low_size(memory);
    uint32_t count = memory->size > low_size ? 2 : 1;
    const struct vhost_memory_table table = {
        .count = count,
        .padding = 0,
        .regions = {{.guest_address = 0,
                     .size = low_size,
                     .own_address = (uintptr_t)memory->bytes,
                     .file_offset = 0},
                    {.guest_address = MEMORY_HOLE_END,
                     .size = memory->size - low_size,
                     .own_address = (uintptr_t)memory->bytes + low_size,
                     .file_offset = low_size}}};

    send_request(device, SET_MEMORY_TABLE, &table,
                 offsetof(struct vhost_memory_table, regions) + count * sizeof(struct vhost_region),
                 (struct descriptors){.fds = {memory->fd, memory->fd}, .count = count});
}

static void send_ring(struct virtio_device *device, uint32_t index)
{
    const struct ring *ring = &device->state.rings[index];
    const struct vhost_vring_addr addresses = {
        .index = index,
        .desc_user_addr = (uintptr_t)memory_at(device->memory, ring->descriptors, 0),
        .used_user_addr = (uintptr_t)memory_at(device->memory, ring->used, 0),
        .avail_user_addr = (uintptr_t)memory_at(device->memory, ring->available, 0)};
    const struct descriptors none = {0};

    device->is_broken |= !ring_is_valid(ring, device->memory);
    send_request(device, SET_RING_SIZE,
                 &(struct vhost_vring_state){.index = index, .num = ring->size},
                 sizeof(struct vhost_vring_state), none);
    send_request(device, SET_RING_BASE, &(struct vhost_vring_state){.index = index},
                 sizeof(struct vhost_vring_state), none);
    send_request(device, SET_RING_ADDRESSES, &addresses, sizeof addresses, none);
    send_request(device, SET_RING_CALL, &(uint64_t){index}, sizeof(uint64_t),
                 (struct descriptors){.fds = {device->interrupt}, .count = 1});
    send_request(device, SET_RING_KICK, &(uint64_t){index}, sizeof(uint64_t),
                 (struct descriptors){.fds = {device->ring_doorbells[index]}, .count = 1});
}

static void activate_fs(struct virtio_device *device)
{
    /* The server is set up only once, so the device does not survive a reset. */
    device->is_broken |= device->persistent_data[WAS_ACTIVATED]++ > 0;
    send_request(device, SET_OWNER, "", 0, (struct descriptors){0});
    send_request(device, SET_FEATURES, &device->state.driver_features, sizeof(uint64_t),
                 (struct descriptors){0});
    send_memory_table(device);
    for (uint32_t index = 0; index < VOLUME_RING_COUNT; index++)
        send_ring(device, index);
}

static void add_fs_to_qemu(const struct virtio_device *device, const struct vmm_settings *settings,
                           struct buffer *options)
{
    buffer_printf(options,
                  "-object memory-backend-memfd,id=shared,size=%uM,share=on "
                  "-chardev socket,id=volumes,fd=%d "
                  "-device vhost-user-fs-device,chardev=volumes,tag=" VOLUMES_TAG " ",
                  settings->memory_mib, device->fd);
}

const struct device_kind virtio_fs = {
    .id = VIRTIO_ID_FS,
    .ring_count = VOLUME_RING_COUNT,
    .ring_size = RING_SIZE,
    .open = open_fs,
    .activate = activate_fs,
    .add_qemu_options = add_fs_to_qemu,
};
