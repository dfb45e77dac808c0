/* Declares the handler of each route in routes.def, and finds the route for a request. */
#pragma once

#include "api/daemon/common/route.h"

#define ROUTE(handler, ...) route_handler handler;
#include "api/daemon/routes/routes.def"
#undef ROUTE

/* NULL if no route serves the request. `routing` must start as zeros. */
const struct daemon_route *daemon_route_find(const char *method, const char *path,
                                             struct arena *arena, struct routing *routing);
