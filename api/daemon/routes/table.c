#include "api/daemon/routes/table.h"

static const struct daemon_route routes[] = {
#define ROUTE(handler, ...) {.handle = (handler), __VA_ARGS__},
#include "api/daemon/routes/routes.def"
#undef ROUTE
};

const struct daemon_route *daemon_route_find(const char *method, const char *path,
                                             struct arena *arena, struct routing *routing)
{
    for (const struct daemon_route *row = routes; row < routes + COUNT_OF(routes); row++) {
        const struct route route = {.method = row->method, .pattern = row->pattern};

        if (routing_try(routing, &route, method, path, arena))
            return row;
    }
    return NULL;
}
