/* Matches requests against a login's routes, and words its refusals. */
#include "tls-mitm/logins/routes.h"

#include <jansson.h>

#include "policy/path.h"

enum {
    HTTPS_PORT = 443
};

bool login_of_stream(struct stream *stream, struct login_spec *login)
{
    const struct binding *const *bindings = connection_bindings(stream->connection);

    while (bindings && *bindings && (*bindings)->login.len == 0)
        bindings++;
    if (bindings && !*bindings)
        return false;
    stream->arena.failed |=
        !bindings || result_failed(login_spec_decode(arena_copy(&stream->arena, (*bindings)->login),
                                                     &stream->arena, login));
    return !stream->arena.failed;
}

const struct lease *login_lease(const struct stream *stream, const char *login,
                                enum token_kind kind)
{
    return leases_find(&stream->connection->proxy->leases, token_name(login, kind).text);
}

/* NULL if the route is another host's. */
static const char *path_at_host(const struct stream *stream, const char *route)
{
    size_t host_len = strcspn(route, "/");

    return span_is(span_bytes(route, host_len), stream->connection->destination.name)
               ? route + host_len
               : NULL;
}

bool stream_is_at_route(struct stream *stream, const char *route)
{
    const char *path = path_at_host(stream, route);

    return path && span_is(stream->target, path) && stream->connection->inspected &&
           stream->connection->destination.port == HTTPS_PORT;
}

bool stream_may_be_at_route(struct stream *stream, const char *route)
{
    const char *pattern = path_at_host(stream, route);
    struct span path = path_of(stream->target);

    if (!pattern)
        return false;

    /* Some servers ignore an ending, such as ".json". */
    const char *patterns[] = {pattern, arena_printf(&stream->arena, "%s.*", pattern),
                              arena_printf(&stream->arena, "%s/*", pattern), NULL};

    return path_fault(path) || path_may_match(patterns, path);
}

/* Agents discard their login after invalid_grant, and try again after a status of 5xx. */
static unsigned status_for(enum reason_code code, const char **error)
{
    switch (code) {
    case REASON_LOGIN_MISSING:
    case REASON_LOGIN_FOREIGN_TOKEN:
    case REASON_LOGIN_OTHER_CLIENT:
        *error = "invalid_grant";
        return 401;
    case REASON_LOGIN_BUSY:
        *error = "temporarily_unavailable";
        return 503;
    default:
        *error = "access_denied";
        return 403;
    }
}

void login_deny(struct stream *stream, struct reason reason)
{
    const char *error;
    unsigned status = status_for(reason.code, &error);
    const char *why =
        arena_printf(&stream->arena, "keyweir denied this request: %s", reason_text(reason).text);
    json_auto_t *body =
        json_pack("{ss ss ss}", "error", error, "error_description", why, "message", why);
    AUTO_FREE char *text = json_dumps(body, 0);

    stream_deny_with(stream, status, NULL, reason, "application/json", span_of(text));
}
