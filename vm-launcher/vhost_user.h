/* The part of the vhost-user protocol by which an engine tells the file server where the guest's
 * memory and rings are (QEMU's docs/interop/vhost-user.rst). */
#pragma once

#include <stdint.h>

enum vhost_request {
    GET_FEATURES = 1,
    SET_FEATURES = 2,
    SET_OWNER = 3,
    SET_MEMORY_TABLE = 5,
    SET_RING_SIZE = 8,
    SET_RING_ADDRESSES = 9,
    SET_RING_BASE = 10,
    GET_RING_BASE = 11, /* which also stops the ring */
    SET_RING_KICK = 12,
    SET_RING_CALL = 13,
    SET_RING_ERROR = 14,
    GET_PROTOCOL_FEATURES = 15,
    SET_PROTOCOL_FEATURES = 16,
    SET_RING_ENABLE = 18,
};

enum {
    VHOST_USER_VERSION = 1,
    VHOST_USER_IS_REPLY = 4,
    VHOST_USER_F_PROTOCOL_FEATURES = 30,
    VHOST_REGIONS_MAX = 8,
    VOLUME_RING_COUNT = 2, /* one for urgent requests, and one for the rest */
};

struct vhost_region {
    uint64_t guest_address, size, own_address, file_offset;
};

struct vhost_memory_table {
    uint32_t count, padding;
    struct vhost_region regions[VHOST_REGIONS_MAX];
};
