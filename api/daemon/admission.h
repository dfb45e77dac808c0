/* What the daemon does with each request that its HTTP servers receive. */
#pragma once

#include "api/server/server.h"

/* Set `context` to the `struct daemon`. */
extern const struct server_handlers request_handlers;
