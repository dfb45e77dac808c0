/* One byte between two processes that set something up together, with a descriptor if need be. */
#pragma once

#include "base/result.h"

/* `fd` is -1 for none. */
MUST_USE struct result handover_send(int socket, int fd);
/* Blocks, and fails if the other end has gone. `fd` may be NULL. */
MUST_USE struct result handover_wait(int socket, int *fd);
