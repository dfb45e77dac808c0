/* The volumes as the guest sees them: the host's files, with the covers and the guest's shadows
 * laid over them.
 *
 * Nothing is trusted from one request to the next. Each finds its file again by path, following no
 * link, and decides the treatment from that same path. Paths are "N/PATH", for volume N.
 *
 * Throughout the file server, a call that returns an int gives a negative errno on failure. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <sys/queue.h>

#include "base/cleanup.h"
#include "policy/covers/treatment.h"
#include "vm-launcher/files/tree/nodes.h"
#include "vm-launcher/shadows/format.h"
#include "vm-launcher/shadows/plan.h"

/* Passes a failure on to the caller. */
#define PASS_ON(call)        \
    do {                     \
        int passed = (call); \
        if (passed < 0)      \
            return passed;   \
    } while (0)

/* For a system call's return value. */
static inline int or_errno(long value)
{
    return value >= 0 ? (int)value : errno > 0 ? -errno : -EIO;
}

/* All are borrowed. */
struct tree_setup {
    struct share_plan *plan; /* gains rules while the guest runs */
    int volumes;             /* a folder in which each volume is named by its index */
    int store;               /* guest/ of shadows/format.h */
    int inspector;
    int reports;
    int disk;
    size_t open_files_max;
    size_t watches_max;
};

struct file_tree {
    struct tree_setup setup;
    struct nodes nodes;
    uint32_t devices[VOLUMES_MAX];
    /* Counts the events after which an open file's treatment is decided again. */
    uint64_t epoch;
    struct table blocked; /* the host's paths that are hidden but listed, since git tracks them */
    struct table lent_inodes; /* nodes by the number that they show; see node_keep_inode() */
    struct table marks;       /* by struct file_id; see marks.h */

    struct {
        int files;
        int redacted;
        int origins;
        bool exist[VOLUMES_MAX];
        int64_t size;
        uint64_t redacted_size;
        bool was_full;
    } shadows;

    TAILQ_HEAD(, open_file) open_files; /* the least recently used first */
    TAILQ_HEAD(, open_file) idle_files; /* whose descriptors were closed to make room */
    size_t descriptor_count;
    size_t lock_count;

    struct watches *watches;
    struct change_queue *changes;
    struct recorder *recorder;
};

/* `tree` must be zeroed, and must not move. Close it even after a failure. */
int tree_open(struct file_tree *tree, const struct tree_setup *setup);
/* Records what is still unrecorded. */
void tree_close(struct file_tree *tree);
