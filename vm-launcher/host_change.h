/* How the guest learns of changes that the host makes in a volume. The guest's init asks the file
 * server with ioctl() on the folder of all volumes, and passes the answers to its kernel, for which
 * store/kernel/volumes.c.in repeats these definitions. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

enum {
    HOST_CHANGES_BATCH_SIZE = 16000, /* an ioctl's number has 14 bits for the size */
    HOST_CHANGE_ALIGNMENT = 8,
    /* How long the guest caches what the server cannot watch. That is one tick of its kernel. The
     * tick in progress counts too, so an entry can last for two. */
    UNWATCHED_CACHE_MS = 10,
    UNWATCHED_CACHE_MAX_MS = 20,
};

/* Returns once there are changes. */
#define HOST_CHANGES_WAIT _IO('k', 1)
/* Returns the size of the whole changes that it gives. The earlier ones count as applied. */
#define HOST_CHANGES_TAKE _IOR('k', 2, char[HOST_CHANGES_BATCH_SIZE])
/* Returns once all changes so far are applied. */
#define HOST_CHANGES_CATCH_UP _IO('k', 3)

enum change_effect {
    CHANGE_DROP_NAME = 1,   /* the name leads elsewhere now, or nowhere */
    CHANGE_EXPIRE_NAME = 2, /* it is to be looked up again, and mounts on it stay */
    CHANGE_DROP_FOLDER = 4, /* these two drop cached attributes and content */
    CHANGE_DROP_FILE = 8,
    CHANGE_FILE_IS_GONE = 16,
    /* For the init. Changes were lost, so the kernel must forget which names it did not find. */
    CHANGE_DROP_MISSING_NAMES = 32,
};

/* The name follows, with a NUL and padding. */
struct host_change {
    uint64_t folder; /* these two are FUSE's node IDs, or 0 */
    uint64_t file;
    uint32_t effects;
    uint32_t events; /* these two are inotify's */
    uint32_t cookie;
    uint32_t name_len;
};

static inline uint32_t host_change_size(const struct host_change *change)
{
    return (sizeof *change + change->name_len + HOST_CHANGE_ALIGNMENT) / HOST_CHANGE_ALIGNMENT *
           HOST_CHANGE_ALIGNMENT;
}
