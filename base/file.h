/* Reads, writes and copies whole files. These calls block. */
#pragma once

#include <sys/types.h>

#include "base/fd_io.h"

/* Adds the file to `out`. More than `max` bytes is an error. errno tells the cause. */
MUST_USE struct result file_read(const char *path, size_t max, struct buffer *out,
                                 struct error *err);
/* Writes to a file that exists, such as a sysctl in /proc. On failure errno tells the cause. */
MUST_USE struct result file_write_setting(const char *path, const char *text);

/* Readers see the old file or the new one, never a part. It is on the disk when this returns. */
MUST_USE struct result file_replace(const char *path, struct span bytes, mode_t mode,
                                    struct error *err);

/* The same, but a file that exists stays as it is. So of two writers at once, one wins. */
MUST_USE struct result file_create_once(const char *path, struct span bytes, mode_t mode,
                                        struct error *err);

/* Gives a finished file or folder its name, so that after a crash it is there whole or not at all.
 * The files in a folder must be synced already. */
MUST_USE struct result file_publish(const char *draft, const char *path, struct error *err);
/* Syncs the folder that holds `path`, so that its creation or removal is durable. errno tells the
 * cause. */
MUST_USE struct result file_sync_name(const char *path);
/* For an output that the user names: fails if a new file would replace a device, pipe or folder. */
MUST_USE struct result file_check_replaceable(const char *path, struct error *err);

/* Whether its file system has less than 1 MiB free. */
bool fd_is_on_full_disk(int fd);

/* A descriptor for a copy of `bytes` that nobody can change, to hand to another process. */
MUST_USE struct result file_in_memory(const char *name, struct span bytes, int *fd,
                                      struct error *err);

/* Copies into an empty file, and keeps the holes. errno tells the cause. */
MUST_USE struct result fd_copy_sparse(int from, int to);
/* The same into a new file, which is on the disk when this returns. */
MUST_USE struct result file_copy_sparse(int from, const char *path, mode_t mode, struct error *err);
/* Adds all that a regular file or a memfd holds, wherever its offset is. A failure marks `out`. */
void fd_add_content(int fd, struct buffer *out);
