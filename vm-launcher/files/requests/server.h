/* Answers the guest's FUSE requests (linux/fuse.h). The guest's kernel is hostile too, so nothing
 * in a request is trusted. */
#pragma once

#include "vm-launcher/files/tree/tree.h"
#include "vm-launcher/vmm/virtio/ring.h"

enum {
    LISTINGS_MAX = 32,
    TRANSFER_SIZE_MAX = 1 << 20, /* of one read or write */
};

struct file_server {
    struct file_tree tree;
    uint64_t last_handle;
    struct listing *listings[LISTINGS_MAX]; /* the latest first */
};

/* When a reply, which is written already, may be handed to the guest. */
enum reply_time {
    REPLY_NOW,
    REPLY_WHEN_CHANGES_WAIT,
    REPLY_WHEN_CHANGES_ARE_APPLIED, /* those up to now */
};

struct reply {
    size_t len;
    enum reply_time time;
};

/* `in` and `out` may lie in memory that the guest is changing. */
struct reply server_answer(struct file_server *server, struct vectors in, struct vectors out);

/* `server` must be zeroed. Close it even after a failure. */
int server_open(struct file_server *server, const struct tree_setup *setup);
void server_close(struct file_server *server);
