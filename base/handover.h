/* Passes descriptors from one process to another, over a Unix socket. */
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

/* As send() and recv(), with descriptors. Received descriptors are added to `with`. Those for
 * which it has no room are closed. */
ssize_t send_with(int socket, struct span bytes, const struct descriptors *with);
ssize_t receive_with(int socket, void *bytes, size_t size, struct descriptors *with);
void descriptors_close(struct descriptors *descriptors);

/* Lets two processes take turns during a set-up. Sends one byte, with `fd` unless that is -1. */
MUST_USE struct result handover_send(int socket, int fd);
/* Blocks until that byte arrives, and fails if the other end has gone. `fd` may be NULL. */
MUST_USE struct result handover_wait(int socket, int *fd);
