/* Takes the guest's locks on the host's files, so that they hold against the host's programs and
 * other sandboxes too. Nothing waits here: the guest's kernel asks again. */
#pragma once

#include "vm-launcher/files/tree/open_files.h"

struct lock_request {
    uint64_t owner;  /* a process or an open file of the guest's */
    uint64_t handle; /* through which it asks */
    bool is_flock;
    struct flock range; /* flock() uses only the type */
};

/* -EAGAIN if another holds it. */
int locks_set(struct file_tree *tree, struct open_file *file, const struct lock_request *request);
/* Makes `range` a lock that is in the way, or gives it the type F_UNLCK. */
int locks_test(struct file_tree *tree, struct open_file *file, struct lock_request *request);

void locks_drop_handle(struct file_tree *tree, struct open_file *file, uint64_t handle);
void locks_drop_all(struct file_tree *tree, struct open_file *file);
