/* What the packer, the writer and the host's transfer share. For this folder alone. */
#pragma once

#include "vm-launcher/copy/copy.h"

/* Each counts content, and passes it to `on_content`. */
void copy_count(struct copy *copy, struct span content);
MUST_USE struct result copy_count_hole(struct copy *copy, uint64_t size, struct error *err);

/* Fails once more than `bytes_max` has been taken. */
MUST_USE struct result copy_take_room(struct copy *copy, uint64_t size, struct error *err);

enum copy_flush_depth {
    COPY_FLUSH_TO_FILE_SYSTEM,
    COPY_FLUSH_TO_DISK,
};

/* Detects a failure of earlier writes to `fd`. On failure, errno tells the cause. */
bool copy_flush(int fd, enum copy_flush_depth depth);

/* "cannot ACTION PATH", with the meaning of errno and a code for it. */
struct result copy_error_on_path(struct error *err, const char *action, const char *path);
/* For a step of a kind that cannot come next. */
struct result copy_error_unexpected(const struct copy_step *step, struct error *err);
/* For a stream that cannot be written to. */
struct result copy_error_broken_off(struct error *err);
