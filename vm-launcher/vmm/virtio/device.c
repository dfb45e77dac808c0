#include "vm-launcher/vmm/virtio/device.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

enum {
    MAGIC = 0x74726976, /* "virt" */
    VERSION = 2,
};

static uint64_t offered_features(const struct device *device)
{
    return device->kind->features | 1ULL << VIRTIO_F_VERSION_1;
}

static struct ring *selected_ring(struct device *device)
{
    uint32_t index = device->state.selected_ring;

    return index < device->kind->ring_count ? &device->state.rings[index] : NULL;
}

static uint32_t read_register(struct device *device, uint64_t offset)
{
    const struct device_state *state = &device->state;
    const struct ring *ring = selected_ring(device);

    switch (offset) {
    case VIRTIO_MMIO_MAGIC_VALUE:
        return MAGIC;
    case VIRTIO_MMIO_VERSION:
        return VERSION;
    case VIRTIO_MMIO_DEVICE_ID:
        return device->kind->id;
    case VIRTIO_MMIO_DEVICE_FEATURES:
        return state->feature_page < 2
                   ? (uint32_t)(offered_features(device) >> 32 * state->feature_page)
                   : 0;
    case VIRTIO_MMIO_QUEUE_NUM_MAX:
        return ring ? RING_SIZE_MAX : 0;
    case VIRTIO_MMIO_QUEUE_READY:
        return ring && ring->ready;
    case VIRTIO_MMIO_INTERRUPT_STATUS:
        return state->interrupts;
    case VIRTIO_MMIO_STATUS:
        return state->status;
    default:
        return 0;
    }
}

static void set_half(uint64_t *whole, bool high, uint32_t value)
{
    *whole =
        high ? (uint32_t)*whole | (uint64_t)value << 32 : (*whole & ~(uint64_t)UINT32_MAX) | value;
}

static void write_ring_register(struct ring *ring, uint64_t offset, uint32_t value)
{
    if (offset == VIRTIO_MMIO_QUEUE_NUM)
        ring->size = value;
    else if (offset == VIRTIO_MMIO_QUEUE_READY)
        ring->ready = value;
    else if (offset == VIRTIO_MMIO_QUEUE_DESC_LOW || offset == VIRTIO_MMIO_QUEUE_DESC_HIGH)
        set_half(&ring->descriptors, offset == VIRTIO_MMIO_QUEUE_DESC_HIGH, value);
    else if (offset == VIRTIO_MMIO_QUEUE_AVAIL_LOW || offset == VIRTIO_MMIO_QUEUE_AVAIL_HIGH)
        set_half(&ring->available, offset == VIRTIO_MMIO_QUEUE_AVAIL_HIGH, value);
    else if (offset == VIRTIO_MMIO_QUEUE_USED_LOW || offset == VIRTIO_MMIO_QUEUE_USED_HIGH)
        set_half(&ring->used, offset == VIRTIO_MMIO_QUEUE_USED_HIGH, value);
}

static void write_status(struct device *device, uint32_t value)
{
    bool was_active = device_is_active(device);

    if (value == 0)
        device->state = (struct device_state){0};
    if (device->state.driver_features & ~offered_features(device))
        value &= ~(uint32_t)(VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK);
    device->state.status = value;
    if (!was_active && device_is_active(device) && device->kind->activate)
        device->kind->activate(device);
}

static void write_register(struct device *device, uint64_t offset, uint32_t value)
{
    struct device_state *state = &device->state;

    if (offset == VIRTIO_MMIO_DEVICE_FEATURES_SEL)
        state->feature_page = value;
    else if (offset == VIRTIO_MMIO_DRIVER_FEATURES_SEL)
        state->driver_feature_page = value;
    else if (offset == VIRTIO_MMIO_DRIVER_FEATURES && state->driver_feature_page < 2)
        set_half(&state->driver_features, state->driver_feature_page, value);
    else if (offset == VIRTIO_MMIO_QUEUE_SEL)
        state->selected_ring = value;
    else if (offset == VIRTIO_MMIO_INTERRUPT_ACK)
        state->interrupts &= ~value;
    else if (offset == VIRTIO_MMIO_STATUS)
        write_status(device, value);
    else if (selected_ring(device))
        write_ring_register(selected_ring(device), offset, value);
}

void device_access(struct device *device, uint64_t offset, void *data, size_t len, bool is_write)
{
    uint32_t value;

    if (!is_write)
        memset(data, 0, len);
    if (offset >= VIRTIO_MMIO_CONFIG) {
        if (!is_write && offset - VIRTIO_MMIO_CONFIG + len <= sizeof device->config)
            memcpy(data, device->config + (offset - VIRTIO_MMIO_CONFIG), len);
    } else if (len == sizeof value && is_write) {
        memcpy(&value, data, len);
        write_register(device, offset, value);
    } else if (len == sizeof value) {
        value = read_register(device, offset);
        memcpy(data, &value, len);
    }
}

bool device_is_active(const struct device *device)
{
    return device->state.status & VIRTIO_CONFIG_S_DRIVER_OK;
}

bool device_peek(struct device *device, unsigned ring, struct chain *chain)
{
    enum ring_status status = ring_peek(&device->state.rings[ring], device->memory, chain);

    device->is_broken |= status == RING_BROKEN;
    return status == RING_HAS_REQUEST && !device->is_broken;
}

void device_complete(struct device *device, unsigned ring, const struct chain *chain,
                     size_t written)
{
    ring_complete(&device->state.rings[ring], device->memory, chain, written);
    device->state.interrupts |= VIRTIO_MMIO_INT_VRING;
    device->owes_interrupt = true;
}
