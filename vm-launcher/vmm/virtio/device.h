/* A virtio device on the MMIO transport (virtio 1.2, section 4.2). Each kind is one file. */
#pragma once

#include "base/span.h"
#include "vm-launcher/vmm/virtio/ring.h"

enum {
    DEVICE_RINGS_MAX = 6,
    DEVICE_CONFIG_SIZE = 32,
    DEVICE_WINDOW_SIZE = 0x1000,
};

struct device;

struct device_kind {
    uint32_t id;
    uint64_t features;
    uint32_t ring_count;
    /* Fills in `config`. May be NULL. */
    bool (*open)(struct device *device);
    /* The driver has chosen its features and is ready. May be NULL. */
    void (*activate)(struct device *device);
    /* Serves its rings as far as it can, and returns the poll events of `fd` that it waits for. */
    short (*serve)(struct device *device);
};

extern const struct device_kind virtio_block;
extern const struct device_kind virtio_net;
extern const struct device_kind virtio_console;
extern const struct device_kind virtio_rng;

/* All that a reset clears. It is plain data. */
struct device_state {
    uint32_t status;
    uint32_t interrupts;
    uint32_t feature_page;
    uint32_t driver_feature_page;
    uint64_t driver_features;
    uint32_t selected_ring;
    struct ring rings[DEVICE_RINGS_MAX];
    uint64_t own[2]; /* the kind's */
};

struct device {
    const struct device_kind *kind;
    const struct guest_memory *memory;
    int fd; /* what it stands for on the host */
    char config[DEVICE_CONFIG_SIZE];
    struct device_state state;
    bool owes_interrupt;
    bool is_broken; /* the guest wrote nonsense */
};

/* An access of `len` bytes to its window. */
void device_access(struct device *device, uint64_t offset, void *data, size_t len, bool is_write);
bool device_is_active(const struct device *device);

/* For the kinds. */
bool device_peek(struct device *device, unsigned ring, struct chain *chain);
void device_complete(struct device *device, unsigned ring, const struct chain *chain,
                     size_t written);
