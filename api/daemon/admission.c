/* Admits a request: finds its tenant and its route, checks its head, and calls the handler. */
#include "api/daemon/admission.h"

#include <fcntl.h>
#include <openssl/sha.h>

#include "api/daemon/common/call.h"
#include "api/daemon/routes/table.h"
#include "base/text.h"

enum {
    TENANT_REQUESTS_MAX = 256,
    TENANT_TRANSFERS_MAX = 64,
    TENANT_UPLOADS_MAX = 4,
    FILE_SIZE_MAX = 1 << 30,
    IGNORED_BODY_MAX = 1024,
    EVERY_ROUTE = 0,
};

/* Only hashes are compared, so the time that this takes reveals nothing about a token. */
static const char *find_tenant(const struct daemon_request *request)
{
    CLEANUP(buffer_free) struct buffer hash = {0};
    const char *header = exchange_header(request->exchange, "authorization");
    struct span token = span_of(header);
    uint8_t digest[SHA256_DIGEST_LENGTH];

    if (!header)
        return request->exchange->is_own_user ? LOCAL_TENANT : NULL;
    if (!span_is_nocase(span_split(&token, ' '), "bearer") || (token = span_trim(token)).len == 0)
        return NULL;
    SHA256((const uint8_t *)token.data, token.len, digest);
    text_as_hex(&hash, span_bytes(digest, sizeof digest));
    for (const struct tenant *tenant = request->daemon->config.tenants; tenant;
         tenant = tenant->next)
        if (texts_contain(tenant->tokens, buffer_span(&hash)))
            return arena_string(request->arena, span_of(tenant->name));
    return NULL;
}

/* Limits how many of a tenant's requests have `trait`; with EVERY_ROUTE, how many it has at all. */
static struct result check_tenant_limit(struct daemon_request *request, unsigned trait,
                                        unsigned max, const char *what, struct error *err)
{
    const struct daemon_request *other;
    unsigned count = 0;

    LIST_FOREACH (other, &request->daemon->requests, link)
        count += other->tenant && strcmp(other->tenant, request->tenant) == 0 && other->route &&
                 (other->route->traits & trait) == trait;
    if (count > max && (request->route->traits & trait) == trait)
        return error_with_code(err, ERROR_TOO_MANY,
                               "a tenant has at most %u %s at once; wait for one to end", max,
                               what);
    return RESULT_OK;
}

static struct result refuse_parameter(const struct daemon_route *route, const char *name,
                                      struct error *err)
{
    CLEANUP(buffer_free) struct buffer known = {0};

    for (size_t i = 0; i < ROUTE_PARAMETERS_MAX && route->parameters[i].name; i++)
        buffer_printf(&known, "%s%s", i ? " " : "", route->parameters[i].name);
    return error_usage(err, "this path has no query parameter '%.64s'; it takes: %s", name,
                       known.len ? buffer_text(&known) : "none");
}

static const struct route_parameter *find_parameter(const struct daemon_route *route,
                                                    const char *name)
{
    for (size_t i = 0; i < ROUTE_PARAMETERS_MAX && route->parameters[i].name; i++)
        if (strcmp(route->parameters[i].name, name) == 0)
            return &route->parameters[i];
    return NULL;
}

/* If an unknown filter were ignored, a script would act on more than it asked for. */
static struct result check_parameters(struct daemon_request *request, struct error *err)
{
    const char **seen = NULL;

    TEXTS_FOREACH (name, exchange_parameter_names(request->exchange)) {
        const struct route_parameter *parameter = find_parameter(request->route, name);

        if (!parameter)
            return refuse_parameter(request->route, name, err);
        if (parameter->may_repeat)
            continue;
        if (texts_contain(seen, span_of(name)))
            return error_usage(err, "the query has '%s' twice; give it once", name);
        texts_add(request->arena, &seen, name);
    }
    return request->arena->failed ? error_no_memory(err) : RESULT_OK;
}

static struct result check_head(struct daemon_request *request, struct error *err)
{
    struct exchange *exchange = request->exchange;
    const struct daemon_route *route = request->route;

    if (route && route->traits & ROUTE_NEEDS_NO_TOKEN)
        return check_parameters(request, err);
    if (!(request->tenant = find_tenant(request))) {
        buffer_add(&exchange->answer_headers, SPAN("WWW-Authenticate: Bearer\r\n"));
        return error_with_code(err, ERROR_UNAUTHENTICATED,
                               "send a tenant's token, as 'Authorization: Bearer TOKEN'");
    }
    request->state = tenant_state(request->daemon, request->tenant, request->arena);
    if (request->arena->failed)
        return error_no_memory(err);
    if (!route && request->routing.allowed) {
        buffer_printf(&exchange->answer_headers, "Allow: %s\r\n", request->routing.allowed);
        return error_with_code(err, ERROR_WRONG_METHOD, "this path takes %s",
                               request->routing.allowed);
    }
    if (!route)
        return error_with_code(err, ERROR_NOT_FOUND,
                               "there is no such path; /v1/openapi.json lists them");
    if ((request->id = request->routing.segments[0]) &&
        result_failed(sandbox_id_check(request->id, err)))
        return error_with_code(err, ERROR_NOT_FOUND, "%s", err->text);
    TRY(check_parameters(request, err));
    TRY(check_tenant_limit(request, EVERY_ROUTE, TENANT_REQUESTS_MAX, "requests", err));
    TRY(check_tenant_limit(request, ROUTE_RUNS_IN_GUEST, TENANT_TRANSFERS_MAX,
                           "commands and copies", err));
    TRY(check_tenant_limit(request, ROUTE_TAKES_FILE, TENANT_UPLOADS_MAX, "uploads", err));
    exchange->is_authenticated = true;
    exchange->body_max = route->traits & ROUTE_TAKES_FILE   ? FILE_SIZE_MAX
                         : route->traits & ROUTE_TAKES_JSON ? JSON_BODY_MAX
                                                            : IGNORED_BODY_MAX;
    /* An upload goes to a file first, so that one which breaks off changes nothing in the guest. */
    if (route->traits & ROUTE_TAKES_FILE &&
        (exchange->spool =
             open(request->daemon->state.text, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)) < 0)
        return error_errno(err, "cannot keep an upload in the state folder");
    return RESULT_OK;
}

static void request_free(void *context)
{
    struct daemon_request *request = context;

    request->daemon->answer_counts[request->exchange->status]++;
    calls_cancel(request);
    if (request->release_work)
        request->release_work(request->work);
    json_decref(request->body);
    LIST_REMOVE(request, link);
}

static void admit(struct exchange *exchange, void *context)
{
    struct daemon_request *request = arena_alloc(&exchange->arena, sizeof *request);
    struct daemon *daemon = context;
    struct error err;

    if (!request) {
        answer_refusal(exchange, HTTP_UNAVAILABLE, "out of memory");
        return;
    }
    *request =
        (struct daemon_request){.daemon = daemon, .exchange = exchange, .arena = &exchange->arena};
    request->route =
        daemon_route_find(exchange->method, exchange->path, request->arena, &request->routing);
    LIST_INSERT_HEAD(&daemon->requests, request, link);
    exchange->release = request_free;
    exchange->context = request;
    if (result_failed(check_head(request, &err)))
        request_fail(request, &err);
}

static void serve(struct exchange *exchange, void *context)
{
    struct daemon_request *request = exchange->context;
    const struct daemon_route *route = request->route;
    struct error err;

    (void)context;
    if ((route->traits & ROUTE_TAKES_JSON &&
         result_failed(json_body_parse(buffer_span(&exchange->body), &request->body, &err))) ||
        result_failed(route->handle(request, &err)))
        request_fail(request, &err);
}

const struct server_handlers request_handlers = {
    .admit = admit, .serve = serve, .refuse = answer_refusal};
