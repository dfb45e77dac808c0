/* Finds a request's tenant and route, and gives its answer its form. */
#include "api/daemon/request.h"

#include <fcntl.h>
#include <openssl/sha.h>

#include "base/text.h"

enum {
    TENANT_REQUESTS_MAX = 256,
    TENANT_TRANSFERS_MAX = 64,
    TENANT_UPLOADS_MAX = 4,
    IGNORED_BODY_MAX = 1024,
};

static const enum http_status status_of_error[ERROR_CODE_COUNT] = {
    [ERROR_FAILED] = HTTP_FAILED,           [ERROR_USAGE] = HTTP_BAD_REQUEST,
    [ERROR_NOT_FOUND] = HTTP_NOT_FOUND,     [ERROR_EXISTS] = HTTP_CONFLICT,
    [ERROR_STALE_REVISION] = HTTP_CONFLICT, [ERROR_UNAUTHENTICATED] = HTTP_UNAUTHORIZED,
    [ERROR_NOT_GRANTED] = HTTP_FORBIDDEN,   [ERROR_WRONG_METHOD] = HTTP_WRONG_METHOD,
    [ERROR_TOO_LARGE] = HTTP_TOO_LARGE,     [ERROR_TOO_MANY] = HTTP_TOO_MANY,
    [ERROR_NO_SUCH_FILE] = HTTP_NOT_FOUND,  [ERROR_IS_A_FOLDER] = HTTP_BAD_REQUEST,
    [ERROR_NO_MEMORY] = HTTP_FAILED,        [ERROR_UNSUPPORTED_VERSION] = HTTP_FAILED,
    [ERROR_UNAVAILABLE] = HTTP_UNAVAILABLE, [ERROR_SANDBOX_ENDED] = HTTP_CONFLICT,
    [ERROR_NO_ANSWER] = HTTP_TIMED_OUT,     [ERROR_TIME_LIMIT] = HTTP_FAILED,
};

const char *tenant_state(const struct daemon *daemon, const char *tenant, struct arena *arena)
{
    return strcmp(tenant, LOCAL_TENANT) == 0
               ? daemon->state.text
               : arena_printf(arena, "%s/" TENANTS_FOLDER "/%s", daemon->state.text, tenant);
}

struct control_address request_sandbox(const struct request *request)
{
    return (struct control_address){.state = request->state, .id = request->id};
}

static void answer_json(struct exchange *exchange, enum http_status status, json_t *answer)
{
    json_auto_t *owned = answer;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT);

    exchange_answer(exchange, text || status == HTTP_NO_CONTENT ? status : HTTP_FAILED,
                    "application/json", span_of(text));
}

static void answer_error(struct exchange *exchange, enum http_status status, enum error_code code,
                         const char *text)
{
    answer_json(exchange, status,
                json_pack("{s:o, s:s}", "error", json_text(text), "code", error_code_word(code)));
}

/* Answers with an error that the HTTP server has found, and for which it has chosen the status. */
static void refuse(struct exchange *exchange, enum http_status status, const char *text)
{
    enum error_code code = ERROR_USAGE;

    if (status == HTTP_TOO_LARGE || status == HTTP_HEAD_TOO_LARGE)
        code = ERROR_TOO_LARGE;
    else if (status == HTTP_UNAVAILABLE)
        code = ERROR_UNAVAILABLE;
    answer_error(exchange, status, code, text);
}

void request_answer(struct request *request, enum http_status status, json_t *answer)
{
    answer_json(request->exchange, status, answer);
}

/* The Sandboxfile is the daemon's making, so its name and lines would tell the caller nothing. */
void request_fail(struct request *request, const struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *place = strstr(err->text, "/Sandboxfile:");
    const char *words = place ? strstr(place, ": ") : NULL;

    if (request->exchange->status)
        return;
    replace_all(&text, span_of(words ? words + 2 : err->text), span_of(request->daemon->state.text),
                SPAN("STATE"));
    answer_error(request->exchange, status_of_error[err->code], err->code, buffer_text(&text));
}

void *request_work(struct request *request, size_t size, void (*abandon)(void *work))
{
    request->work = arena_alloc(request->arena, size);
    request->abandon = request->work ? abandon : NULL;
    return request->work;
}

/* Only hashes are compared, so the time that this takes tells nothing of a token. */
static const char *find_tenant(const struct request *request)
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

static struct result check_share(struct request *request, unsigned trait, unsigned max,
                                 const char *what, struct error *err)
{
    const struct request *other;
    unsigned count = 0;

    LIST_FOREACH (other, &request->daemon->requests, link)
        count += other->tenant && strcmp(other->tenant, request->tenant) == 0 &&
                 other->routing.route && (other->routing.route->traits & trait) == trait;
    if (count > max && (request->routing.route->traits & trait) == trait)
        return error_with_code(err, ERROR_TOO_MANY,
                               "a tenant has at most %u %s at once; wait for one to end", max,
                               what);
    return RESULT_OK;
}

/* A filter that was ignored would have a script act on more than it asked for. */
static struct result check_parameters(struct request *request, struct error *err)
{
    const char *listed = request->routing.route->parameters;
    const char *known = arena_printf(request->arena, " %s ", listed ? listed : "");
    const char **seen = NULL;

    TEXTS_FOREACH (name, exchange_parameter_names(request->exchange)) {
        bool is_word = *name && !strpbrk(name, " *");

        if (is_word && strstr(known, arena_printf(request->arena, " %s* ", name)))
            continue;
        if (!is_word || !strstr(known, arena_printf(request->arena, " %s ", name)))
            return error_usage(err, "this path has no query parameter '%.64s'; it takes: %.*s",
                               name, listed ? (int)strcspn(listed, "*") : (int)strlen("none"),
                               listed ? listed : "none");
        if (texts_contain(seen, span_of(name)))
            return error_usage(err, "the query has '%s' twice; give it once", name);
        texts_add(request->arena, &seen, name);
    }
    return request->arena->failed ? error_no_memory(err) : RESULT_OK;
}

static struct result check_head(struct request *request, struct error *err)
{
    struct exchange *exchange = request->exchange;
    const struct route *route = request->routing.route;

    if (route && route->traits & TRAIT_OPEN)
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
    if ((request->id = request->routing.words[0]) &&
        result_failed(sandbox_id_check(request->id, err)))
        return error_with_code(err, ERROR_NOT_FOUND, "%s", err->text);
    TRY(check_parameters(request, err));
    TRY(check_share(request, 0, TENANT_REQUESTS_MAX, "requests", err));
    TRY(check_share(request, TRAIT_TRANSFER, TENANT_TRANSFERS_MAX, "commands and copies", err));
    TRY(check_share(request, TRAIT_UPLOAD, TENANT_UPLOADS_MAX, "uploads", err));
    exchange->is_known = true;
    exchange->body_max = route->traits & TRAIT_UPLOAD ? FILE_SIZE_MAX
                         : route->traits & TRAIT_JSON ? JSON_BODY_MAX
                                                      : IGNORED_BODY_MAX;
    /* So that an upload which breaks off changes nothing. */
    if (route->traits & TRAIT_UPLOAD &&
        (exchange->spool =
             open(request->daemon->state.text, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)) < 0)
        return error_errno(err, "cannot keep an upload in the state folder");
    return RESULT_OK;
}

static void release(void *context)
{
    struct request *request = context;

    request->daemon->answers[request->exchange->status]++;
    calls_cancel(request);
    if (request->abandon)
        request->abandon(request->work);
    json_decref(request->body);
    LIST_REMOVE(request, link);
}

static void admit(struct exchange *exchange, void *context)
{
    struct request *request = arena_alloc(&exchange->arena, sizeof *request);
    struct daemon *daemon = context;
    struct error err;

    if (!request) {
        refuse(exchange, HTTP_UNAVAILABLE, "out of memory");
        return;
    }
    *request = (struct request){
        .daemon = daemon,
        .exchange = exchange,
        .arena = &exchange->arena,
        .routing = route_find(daemon_routes, exchange->method, exchange->path, &exchange->arena)};
    LIST_INSERT_HEAD(&daemon->requests, request, link);
    exchange->release = release;
    exchange->context = request;
    if (result_failed(check_head(request, &err)))
        request_fail(request, &err);
}

static void serve(struct exchange *exchange, void *context)
{
    struct request *request = exchange->context;
    const struct route *route = request->routing.route;
    struct error err;

    (void)context;
    if ((route->traits & TRAIT_JSON &&
         result_failed(json_body_parse(buffer_span(&exchange->body), &request->body, &err))) ||
        result_failed(route->serve(request, &err)))
        request_fail(request, &err);
}

const struct server_handlers request_handlers = {admit, serve, refuse};
