/* The fields of a `file` record that the file server has reported. */
#pragma once

#include "base/buffer.h"
#include "base/sha256.h"

struct file_action {
    const char *action;
    const char *path;     /* in the guest */
    const char *old_path; /* of a rename; else NULL */
    const char *host_path;
    bool has_size;
    uint64_t size;
    const struct sha256 *hash; /* or NULL */
    uint64_t files;            /* if not 0, the record stands for so many, all below `path` */
    bool is_shadowed;
    bool is_run_by_tools;
};

void record_file_action(struct buffer *out, const struct file_action *action);
