/* Reaches a server in this process's own network namespace. */
#pragma once

#include "base/address.h"

/* Tries both loopback addresses, and then `own`. Returns a non-blocking socket, or -1. */
int local_server_connect(struct address own, uint16_t port);
