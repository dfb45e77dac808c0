/* A virtio device on the MMIO transport (virtio 1.2, section 4.2). Each kind is one file. */
#pragma once

#include "base/span.h"
#include "vm-launcher/vmm/virtio/ring.h"
#include "vm-launcher/vmm_settings.h"

enum {
    DEVICE_RINGS_MAX = 6,
    DEVICE_WINDOW_SIZE = 0x1000,
};

struct virtio_device;

/* When to serve the device again, besides when the guest notifies it: on these poll events of its
 * `fd`, or after this time. Either may be 0. */
struct device_wait {
    short events;
    unsigned ms;
};

struct device_kind {
    uint32_t id;
    uint64_t features;
    uint32_t ring_count;
    uint32_t ring_size; /* the size on offer; each entry slows the guest's boot */
    /* Calls device_configure(). May be NULL. */
    bool (*open)(struct virtio_device *device);
    /* The driver has chosen its features and is ready. May be NULL. */
    void (*activate)(struct virtio_device *device);
    /* Serves as many requests as it can. NULL if another process serves the rings. */
    struct device_wait (*serve)(struct virtio_device *device);
    /* Adds the words, each followed by a space, that give QEMU's machine the same device. QEMU
     * calls none of the hooks above. */
    void (*add_qemu_options)(const struct virtio_device *device,
                             const struct vmm_settings *settings, struct buffer *options);
};

/* Everything that a reset clears. It has no pointers. */
struct device_state {
    uint32_t status;
    uint32_t feature_page;
    uint32_t driver_feature_page;
    uint64_t driver_features;
    uint32_t selected_ring;
    struct ring rings[DEVICE_RINGS_MAX];
    uint64_t kind_data[2]; /* for the kind's own use */
};

/* Set the first four fields before device_open(). A kind without `serve` also needs
 * `ring_doorbells`. */
struct virtio_device {
    const struct device_kind *kind;
    int fd; /* its backend on the host, or -1 */
    int interrupt;
    uint64_t rate; /* a disk's rate limit in bytes a second, or 0 */
    int ring_doorbells[DEVICE_RINGS_MAX];
    const struct guest_memory *memory;
    char *window; /* its registers, as the guest reads them */
    struct device_state state;
    uint64_t persistent_data[2]; /* for the kind's own use; survives a reset */
    bool is_broken;              /* the guest broke the protocol, or the channel has ended */
    int write_error;             /* the errno of a disk write that the host refused, or 0 */
};

bool device_open(struct virtio_device *device, const struct guest_memory *memory, char *window);
void device_write(struct virtio_device *device, uint64_t offset, uint32_t value);
/* Calls the kind's `serve`, and then interrupts the guest if its driver wants that. */
struct device_wait device_serve(struct virtio_device *device);

/* For the files that implement a kind. */
void device_configure(struct virtio_device *device, const void *config, size_t size);
bool device_peek(struct virtio_device *device, unsigned ring, struct descriptor_chain *chain);
void device_complete(struct virtio_device *device, unsigned ring,
                     const struct descriptor_chain *chain, size_t written);
