#include "api/route.h"

#include "base/percent.h"
#include "base/texts.h"

static bool matches(struct span pattern, struct span path, struct arena *arena,
                    const char **segments)
{
    while (pattern.len && path.len) {
        CLEANUP(buffer_free) struct buffer decoded = {0};
        struct span wanted = span_split(&pattern, '/');
        struct span segment = span_split(&path, '/');

        if (!span_is(wanted, "*")) {
            if (!span_equal(wanted, segment))
                return false;
            continue;
        }
        percent_decode(&decoded, segment);
        if (decoded.len == 0 || strlen(buffer_text(&decoded)) != decoded.len)
            return false;
        *segments++ = arena_printf(arena, "%s", buffer_text(&decoded));
    }
    return pattern.len == 0 && path.len == 0;
}

bool routing_try(struct routing *routing, const struct route *route, const char *method,
                 const char *path, struct arena *arena)
{
    struct routing found = {0};
    const char *allowed = routing->allowed;

    if (!matches(span_of(route->pattern), span_of(path), arena, found.segments))
        return false;
    if (strcmp(route->method, method) == 0) {
        *routing = found;
        return true;
    }
    routing->allowed =
        allowed ? arena_printf(arena, "%s, %s", allowed, route->method) : route->method;
    return false;
}
