/* The regular files that the guest has open. All of a node's handles share one descriptor, which is
 * closed when descriptors run short and opened again by name. */
#pragma once

#include "vm-launcher/files/tree/place.h"

enum file_access {
    ACCESS_READ,
    ACCESS_WRITE,
};

struct open_file {
    TAILQ_ENTRY(open_file) list;
    struct file_node *node;
    uint64_t handle_count;
    int fd; /* or -1 */
    enum file_layer layer;
    bool is_writable; /* the descriptor is */
    bool is_guarded;  /* see contents.h */
    bool is_shadowed; /* a write needs a copy, unless this is one */
    /* When the above was decided. */
    uint64_t epoch;
    uint64_t decided_ms;

    /* These two are set when the guest removes a name of the file. */
    char *last_path;
    uint32_t stamp_at_unlink;
    uint64_t dirty_ms; /* when it got a write that is not recorded yet, or 0 */

    LIST_HEAD(, lock_owner) lock_owners;
    int lock_stand_in; /* locks.c explains these two; each may be -1 */
    int exclusion;
    uint32_t stamp_at_unlock;
};

/* Counts a handle. The caller then needs open_file_use() or open_file_adopt(). */
int open_file_hold(struct file_tree *tree, struct file_node *node);
void open_file_release(struct file_tree *tree, struct file_node *node);

/* Makes `fd` ready. For a write to a shadowed file, that makes the guest's own copy. */
int open_file_use(struct file_tree *tree, struct open_file *file, enum file_access access);
/* The same at a place that was just looked at. With `keeps_content` false, a copy starts empty. */
int open_file_use_at(struct file_tree *tree, struct open_file *file, struct place *place,
                     enum file_access access, bool keeps_content);
/* Takes over the descriptor, open for reading and writing, of a file that was just made. */
void open_file_adopt(struct file_tree *tree, struct open_file *file, const struct place *place,
                     int *fd);

/* Call these before and after the guest removes a name of the node, so that its handles go on
 * working. */
void open_file_before_unlink(struct file_tree *tree, struct file_node *node, struct place *place);
void open_file_after_unlink(struct file_node *node);
/* The node has become the file at `place`. */
void open_file_follow(struct file_tree *tree, struct file_node *node, const struct place *place);

/* Notes a write, which open_file_record() puts in the log. */
void open_file_dirty(struct open_file *file);
void open_file_record(struct file_tree *tree, struct open_file *file);
/* Records the writes to files that stay open for long. */
void open_files_record_old(struct file_tree *tree);

/* Closes descriptors that are not needed now, until there is room for one more. */
void open_files_make_room(struct file_tree *tree);
void open_files_close_all(struct file_tree *tree);
