/* The table of routes, who may use each, and the form of the answers. */
#include "api/opensandbox/routes.h"

#include <nettle/memops.h>

#include "base/nvlist.h"
#include "base/text.h"

#define LOOPBACK_RANGES "127.0.0.0/8,::1"

enum egress_access {
    ACCESS_WITH_TOKEN,
    ACCESS_VAULT_WRITE, /* needs the token too, and may need a private connection */
    ACCESS_PUBLIC,
};

struct egress_route {
    struct route match;
    egress_handler *serve;
    enum egress_access access;
};

static struct result refuse(struct egress_request *request, enum http_status status,
                            const char *text, struct error *err)
{
    request->status = status;
    return error_set(err, "%s", text);
}

static struct result get_health(struct egress_request *request, struct error *err)
{
    return result_failed(egress_check_health(request->egress, err))
               ? refuse(request, HTTP_UNAVAILABLE, "the gate is starting", err)
               : RESULT_OK;
}

static struct result get_vault_values(struct egress_request *request, struct error *err)
{
    return refuse(request, HTTP_FORBIDDEN, "the vault's values are never shown", err);
}

static const struct egress_route routes[] = {
    {.match = {.method = "GET", .pattern = "/healthz"},
     .serve = get_health,
     .access = ACCESS_PUBLIC},
    {.match = {.method = "GET", .pattern = "/policy"}, .serve = policy_get},
    {.match = {.method = "POST", .pattern = "/policy"}, .serve = policy_put},
    {.match = {.method = "PUT", .pattern = "/policy"}, .serve = policy_put},
    {.match = {.method = "PATCH", .pattern = "/policy"}, .serve = policy_patch},
    {.match = {.method = "DELETE", .pattern = "/policy"}, .serve = policy_delete},
    {.match = {.method = "GET", .pattern = "/credential-vault"}, .serve = vault_get},
    {.match = {.method = "POST", .pattern = "/credential-vault"},
     .serve = vault_create,
     .access = ACCESS_VAULT_WRITE},
    {.match = {.method = "PATCH", .pattern = "/credential-vault"},
     .serve = vault_patch,
     .access = ACCESS_VAULT_WRITE},
    {.match = {.method = "DELETE", .pattern = "/credential-vault"},
     .serve = vault_delete,
     .access = ACCESS_VAULT_WRITE},
    {.match = {.method = "GET", .pattern = "/credential-vault/_active"},
     .serve = get_vault_values,
     .access = ACCESS_PUBLIC},
    {.match = {.method = "GET", .pattern = "/credential-vault/*"}, .serve = vault_list},
    {.match = {.method = "GET", .pattern = "/credential-vault/*/*"}, .serve = vault_get_entry},
};

/* NULL if no route has the request's method and path. */
static const struct egress_route *find_route(struct egress_request *request)
{
    for (const struct egress_route *route = routes; route < routes + COUNT_OF(routes); route++)
        if (routing_try(&request->routing, &route->match, request->method, request->path,
                        &request->arena))
            return route;
    return NULL;
}

static bool ranges_contain(const char *ranges, struct address address)
{
    struct prefix range;

    for (struct span rest = span_of(ranges); rest.len;)
        if (prefix_parse(span_trim(span_split(&rest, ',')), &range) &&
            prefix_contains(range, address))
            return true;
    return false;
}

static bool came_privately(const struct egress_request *request)
{
    return ranges_contain(LOOPBACK_RANGES, request->peer) ||
           (ranges_contain(request->egress->settings.trusted_proxies, request->peer) &&
            span_is_nocase(span_of(request->forwarded_proto), "https"));
}

static bool has_token(const struct egress_request *request)
{
    struct sha256 hash = sha256_of(span_of(request->token));

    return memeql_sec(hash.bytes, request->egress->settings.token_hash.bytes, sizeof hash.bytes);
}

/* `route` may be NULL. */
static struct result admit(struct egress_request *request, const struct egress_route *route,
                           struct error *err)
{
    const struct egress *egress = request->egress;

    if (!(route && route->access == ACCESS_PUBLIC) && !has_token(request))
        return refuse(request, HTTP_UNAUTHORIZED,
                      "send the token in the header OPENSANDBOX-EGRESS-AUTH", err);
    if (!route)
        return request->routing.allowed
                   ? refuse(request, HTTP_WRONG_METHOD, "this path does not take that method", err)
                   : refuse(request, HTTP_NOT_FOUND, "there is no such path", err);
    if (route->access != ACCESS_VAULT_WRITE)
        return RESULT_OK;
    if (!egress->workload_has_ca)
        return refuse(request, HTTP_PRECONDITION_FAILED,
                      "the workload is not given our CA; set "
                      "OPENSANDBOX_EGRESS_MITMPROXY_TRANSPARENT, or give --export",
                      err);
    if (egress->settings.requires_tls && !came_privately(request))
        return refuse(
            request, HTTP_UPGRADE_REQUIRED,
            "the vault is written over loopback, or through a trusted proxy that ends TLS", err);
    return RESULT_OK;
}

/* Leaves the status at RELAY_SEND_BODY if the request is admitted and its body is still to come. */
static struct result dispatch(struct egress_request *request, struct error *err)
{
    const struct egress_route *route = find_route(request);

    TRY(admit(request, route, err));
    /* A public route is answered from its head, so that no body is read for a stranger. */
    if (request->stage == RELAY_HEAD && route->access != ACCESS_PUBLIC)
        return RESULT_OK;
    TRY(route->serve(request, err));
    if (!request->status)
        request->status = HTTP_OK;
    return RESULT_OK;
}

void egress_serve(struct egress_request *request, struct buffer *answer)
{
    struct error err;
    bool has_failed = result_failed(dispatch(request, &err));
    AUTO_FREE char *json = has_failed ? NULL : json_dumps(request->answer, JSON_COMPACT);

    if (has_failed && !request->status)
        request->status = error_exit_status(&err) == EXIT_USAGE ? HTTP_BAD_REQUEST : HTTP_FAILED;
    nv_add_number(answer, RELAY_STATUS, request->status);
    nv_add_text(answer, RELAY_CONTENT_TYPE,
                json ? "application/json" : "text/plain; charset=utf-8");
    if (request->status == HTTP_WRONG_METHOD)
        nv_add_text(answer, RELAY_ALLOW, request->routing.allowed);

    size_t body = nv_begin(answer, RELAY_BODY);

    if (has_failed) {
        text_as_ascii(answer, span_of(err.text));
        buffer_add(answer, SPAN("\n"));
    } else if (request->status != HTTP_NO_CONTENT) {
        buffer_add(answer, json ? span_of(json) : SPAN("ok"));
    }
    nv_end(answer, body);
}

void egress_request_free(struct egress_request *request)
{
    json_decref(request->answer);
    arena_free(&request->arena);
}
