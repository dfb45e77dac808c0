/* Descriptors from one process to another, over a Unix socket. */
#pragma once

#include <sys/types.h>

#include "base/result.h"
#include "base/span.h"

enum {
    HANDOVER_FDS_MAX = 4
};

struct descriptors {
    int fds[HANDOVER_FDS_MAX];
    size_t count;
};

/* As send() and recv(), with descriptors. Those received are added to `with`, and any that it has
 * no room for are closed. */
ssize_t send_with(int socket, struct span bytes, const struct descriptors *with);
ssize_t receive_with(int socket, void *bytes, size_t size, struct descriptors *with);
void descriptors_close(struct descriptors *descriptors);

/* One byte between two processes that set something up together. `fd` is -1 for none. */
MUST_USE struct result handover_send(int socket, int fd);
/* Blocks, and fails if the other end has gone. `fd` may be NULL. */
MUST_USE struct result handover_wait(int socket, int *fd);
