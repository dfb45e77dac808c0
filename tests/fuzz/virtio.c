/* A guest's writes to a device's registers and to its own memory, in any order. */
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "tests/fuzz/fuzz.h"
#include "vm-launcher/vmm/virtio/table.h"

enum guest_action {
    WRITE_REGISTER,
    WRITE_MEMORY,
    WRITE_DESCRIPTOR,
    OFFER_REQUEST,
    NOTIFY_DEVICE,
    ACTION_COUNT,
};

enum {
    MEMORY_SIZE = 4096,
    DISK_SIZE = 2048,
    RING_SIZE = 4,
    RING_SPACING = 256,
    AVAILABLE_AT = 64,
    USED_AT = 128,
};

/* As a driver would, so that the input starts from a device that works. */
static void set_up(struct virtio_device *device, uint32_t features)
{
    device_write(device, VIRTIO_MMIO_DRIVER_FEATURES, features);
    for (uint32_t ring = 0; ring < device->kind->ring_count; ring++) {
        device_write(device, VIRTIO_MMIO_QUEUE_SEL, ring);
        device_write(device, VIRTIO_MMIO_QUEUE_NUM, RING_SIZE);
        device_write(device, VIRTIO_MMIO_QUEUE_DESC_LOW, ring * RING_SPACING);
        device_write(device, VIRTIO_MMIO_QUEUE_AVAIL_LOW, ring * RING_SPACING + AVAILABLE_AT);
        device_write(device, VIRTIO_MMIO_QUEUE_USED_LOW, ring * RING_SPACING + USED_AT);
        device_write(device, VIRTIO_MMIO_QUEUE_READY, 1);
    }
    device_write(device, VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_DRIVER_OK);
}

static void act(struct cursor *in, struct virtio_device *device, char *memory)
{
    enum guest_action action = cursor_u8(in) % ACTION_COUNT;
    char *ring = memory + (size_t)(cursor_u8(in) % DEVICE_RINGS_MAX) * RING_SPACING;

    if (action == WRITE_REGISTER) {
        uint64_t offset = cursor_u8(in);

        device_write(device, offset, cursor_u32(in));
    } else if (action == WRITE_MEMORY) {
        size_t at = cursor_u16(in) % MEMORY_SIZE;

        memory[at] = (char)cursor_u8(in);
    } else if (action == WRITE_DESCRIPTOR) {
        struct vring_desc *descriptor = (struct vring_desc *)ring + cursor_u8(in) % RING_SIZE;

        descriptor->addr = cursor_u16(in);
        descriptor->len = cursor_u16(in);
        descriptor->flags = cursor_u8(in);
        descriptor->next = cursor_u8(in);
    } else if (action == OFFER_REQUEST) {
        ((struct vring_avail *)(ring + AVAILABLE_AT))->idx++;
    } else {
        device_serve(device);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct device_kind *const kinds[] = {
#define DEVICE(name, ...) &virtio_##name,
#include "vm-launcher/vmm/virtio/devices.def"
#undef DEVICE
    };
    struct cursor in = cursor_over(span_bytes(data, size));
    const struct device_kind *kind = kinds[cursor_u8(&in) % COUNT_OF(kinds)];
    AUTO_FREE char *bytes = calloc(1, MEMORY_SIZE);
    AUTO_FREE char *window = calloc(1, DEVICE_WINDOW_SIZE);
    AUTO_CLOSE int disk = memfd_create("disk", 0);
    AUTO_CLOSE int bell = eventfd(0, EFD_NONBLOCK);
    int ends[2];

    require(bytes && window && ftruncate(disk, DISK_SIZE) == 0 &&
            socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0 &&
            write(ends[1], bytes, MEMORY_SIZE) > 0);

    const struct guest_memory memory = {.bytes = bytes, .size = MEMORY_SIZE, .fd = disk};
    struct virtio_device device = {.kind = kind,
                                   .fd = kind->id == virtio_image.id ? disk : ends[0],
                                   .interrupt = bell,
                                   .rate = 0,
                                   .ring_doorbells = {bell, bell}};

    /* Opening the network device fails without a TAP, but its rings can still be served. */
    device_open(&device, &memory, window);
    set_up(&device, cursor_u8(&in) % 2 << VIRTIO_RING_F_EVENT_IDX);
    while (in.rest.len && !device.is_broken)
        act(&in, &device, bytes);
    require(lseek(disk, 0, SEEK_END) == DISK_SIZE);
    close(ends[0]);
    close(ends[1]);
    return 0;
}
