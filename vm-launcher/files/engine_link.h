/* What the engine has said by vhost-user. QEMU runs guest's code, so it is not trusted either. */
#pragma once

#include "base/error.h"
#include "vm-launcher/vhost_user.h"
#include "vm-launcher/vmm/virtio/ring.h"

struct volume_ring {
    struct ring ring;
    int kick; /* these two are eventfds, or -1 */
    int call;
};

struct engine_link {
    int socket;
    bool is_closed;
    bool has_event_index;
    struct guest_memory memory;
    struct vhost_memory_table table;
    struct volume_ring rings[VOLUME_RING_COUNT];
};

void engine_link_open(struct engine_link *link, int socket);
/* Blocks until it has carried out one message, or the socket is closed. */
MUST_USE struct result engine_link_read(struct engine_link *link, struct error *err);
