/* The system calls with which the file server looks at files. None follows a link. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "vm-launcher/files/tree/nodes.h"

/* An empty name means the descriptor's own file. */
int status_at(int folder, const char *name, struct statx *status);
struct file_id file_id_of(const struct statx *status);
/* Differs after nearly every change. Two changes within a tick of the clock may give the same. */
uint32_t stamp_of(const struct statx *status);
uint64_t nanoseconds_of(struct statx_timestamp time);
/* Sets the times of access and modification. An empty name means the descriptor's own file. */
int copy_times(const struct statx *from, int folder, const char *name);

/* Opens `path`, which cannot lead out of `root`. */
int open_beneath(int root, const char *path, int flags);

/* Opens the descriptor's file again. */
int reopen(int fd, int flags);
/* Adds a regular file to `out`. More than `max` bytes gives -EFBIG. */
int read_whole(int fd, size_t max, struct buffer *out);
