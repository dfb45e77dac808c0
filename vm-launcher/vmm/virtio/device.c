#include "vm-launcher/vmm/virtio/device.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <sys/eventfd.h>

enum {
    MAGIC = 0x74726976, /* "virt" */
    VERSION = 2,
};

static uint64_t offered_features(const struct virtio_device *device)
{
    return device->kind->features | 1ULL << VIRTIO_F_VERSION_1 | 1 << VIRTIO_RING_F_EVENT_IDX |
           1 << VIRTIO_RING_F_INDIRECT_DESC;
}

static struct ring *selected_ring(struct virtio_device *device)
{
    uint32_t index = device->state.selected_ring;

    return index < device->kind->ring_count ? &device->state.rings[index] : NULL;
}

static bool is_active(const struct virtio_device *device)
{
    return device->state.status & VIRTIO_CONFIG_S_DRIVER_OK;
}

static void set_register(struct virtio_device *device, size_t offset, uint32_t value)
{
    memcpy(device->window + offset, &value, sizeof value);
}

/* Updates the registers whose values can change after a write. */
static void update_registers(struct virtio_device *device)
{
    const struct device_state *state = &device->state;
    const struct ring *ring = selected_ring(device);

    set_register(device, VIRTIO_MMIO_DEVICE_FEATURES,
                 state->feature_page < 2
                     ? (uint32_t)(offered_features(device) >> 32 * state->feature_page)
                     : 0);
    set_register(device, VIRTIO_MMIO_QUEUE_NUM_MAX, ring ? device->kind->ring_size : 0);
    set_register(device, VIRTIO_MMIO_QUEUE_READY, ring && ring->ready);
    set_register(device, VIRTIO_MMIO_STATUS, state->status);
}

bool device_open(struct virtio_device *device, const struct guest_memory *memory, char *window)
{
    device->memory = memory;
    device->window = window;
    set_register(device, VIRTIO_MMIO_MAGIC_VALUE, MAGIC);
    set_register(device, VIRTIO_MMIO_VERSION, VERSION);
    set_register(device, VIRTIO_MMIO_DEVICE_ID, device->kind->id);
    /* These never change: our devices interrupt only for their rings, and have no shared memory. */
    set_register(device, VIRTIO_MMIO_INTERRUPT_STATUS, VIRTIO_MMIO_INT_VRING);
    set_register(device, VIRTIO_MMIO_SHM_LEN_LOW, UINT32_MAX);
    set_register(device, VIRTIO_MMIO_SHM_LEN_HIGH, UINT32_MAX);
    update_registers(device);
    return !device->kind->open || device->kind->open(device);
}

void device_configure(struct virtio_device *device, const void *config, size_t size)
{
    memcpy(device->window + VIRTIO_MMIO_CONFIG, config, size);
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

static void write_status(struct virtio_device *device, uint32_t value)
{
    bool was_active = is_active(device);

    if (value == 0)
        device->state = (struct device_state){0};
    if (device->state.driver_features & ~offered_features(device))
        value &= ~(uint32_t)(VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK);
    device->state.status = value;
    if (!was_active && is_active(device) && device->kind->activate)
        device->kind->activate(device);
}

void device_write(struct virtio_device *device, uint64_t offset, uint32_t value)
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
    else if (offset == VIRTIO_MMIO_STATUS)
        write_status(device, value);
    else if (selected_ring(device))
        write_ring_register(selected_ring(device), offset, value);
    update_registers(device);
}

/* Tells the guest about the requests that are complete. */
static void device_interrupt(struct virtio_device *device)
{
    bool has_event_index = device->state.driver_features & 1 << VIRTIO_RING_F_EVENT_IDX;
    bool is_due = false;

    for (uint32_t i = 0; i < device->kind->ring_count; i++)
        is_due |= ring_take_interrupt(&device->state.rings[i], device->memory, has_event_index);
    if (is_due)
        eventfd_write(device->interrupt, 1);
}

struct device_wait device_serve(struct virtio_device *device)
{
    if (!is_active(device) || !device->kind->serve)
        return (struct device_wait){0};

    struct device_wait wait = device->kind->serve(device);

    device_interrupt(device);
    return wait;
}

bool device_peek(struct virtio_device *device, unsigned ring, struct descriptor_chain *chain)
{
    enum ring_status status = ring_peek(&device->state.rings[ring], device->memory, chain);

    device->is_broken |= status == RING_BROKEN;
    return status == RING_HAS_REQUEST && !device->is_broken;
}

void device_complete(struct virtio_device *device, unsigned ring,
                     const struct descriptor_chain *chain, size_t written)
{
    ring_complete(&device->state.rings[ring], device->memory, chain, written);
}
