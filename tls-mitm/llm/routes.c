#include "tls-mitm/llm/routes.h"

#include "policy/model_hosts.h"
#include "policy/path.h"

#define PATHS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* These hold on any host, so each is narrow enough to leave other APIs alone. */
static const struct {
    enum llm_route route;
    const char *const *paths;
} routes[] = {
    {ROUTE_CHAT, PATHS("*/chat/completions", "*/v1/completions", "*/v1/embeddings")},
    {ROUTE_RESPONSES, PATHS("/responses", "*/v1/responses", "*/openai/responses",
                            "*/codex/responses", "*/responses/compact")},
    {ROUTE_MESSAGES, PATHS("*/v1/messages", "*/anthropic/models/*:rawPredict",
                           "*/anthropic/models/*:streamRawPredict")},
    {ROUTE_GEMINI, PATHS("*:generateContent", "*:streamGenerateContent")},
    {ROUTE_UNCOUNTABLE, PATHS("*/v1/batches", "*/openai/batches", "*/v1/messages/batches",
                              "*:batchGenerateContent", "*/v1/realtime", "*/v1/realtime/*",
                              "*/v1/threads/runs", "*/v1/threads/*/runs", "*GenerativeService*")},
};

/* What else may be sent to a model API's own host: it makes no model generate. */
static const char *const *const free_paths =
    PATHS("/v1/messages/count_tokens", "/v1/responses/input_tokens", "/v1/responses/*/cancel",
          "*:countTokens", "/v1/moderations", "/v1/files", "/v1/uploads", "/v1/uploads/*",
          "/upload/v1beta/files", "/api/event_logging/*");

static bool may_start_work(const struct head *head)
{
    for (size_t i = 0; i < head->fields.count; i++)
        if (field_overrides_method(&head->fields.items[i]))
            return true;
    return !head->bodiless ||
           !(span_is(head->method, "GET") || span_is(head->method, "HEAD") ||
             span_is(head->method, "OPTIONS") || span_is(head->method, "DELETE"));
}

static bool is_free(struct span path)
{
    return !path_fault(path) && path_is_plain(path) && path_always_matches(free_paths, path);
}

/* Google's servers can take the method and the body's fields from the query. */
static bool query_overrides_method(struct span target)
{
    span_split(&target, '?');
    while (target.len)
        for (struct span pairs = span_split(&target, '&'); pairs.len;) {
            struct span pair = span_split(&pairs, ';');

            /* A key has as many spellings as a path. */
            if (path_may_match(PATHS("$httpMethod"), span_split(&pair, '=')))
                return true;
        }
    return false;
}

/* It has no body to count, and its head alone would start the work. */
static bool is_write_in_disguise(struct span target)
{
    struct span path = path_of(target);

    return path_may_match(PATHS("*generateContent"), path) ||
           (query_overrides_method(target) && !is_free(path));
}

enum llm_route llm_route_of(const char *host, const struct head *head, bool wants_websocket)
{
    struct span path = path_of(head->target);

    if (!wants_websocket && !may_start_work(head))
        return is_model_host(host) && is_write_in_disguise(head->target) ? ROUTE_UNCOUNTABLE
                                                                         : ROUTE_OTHER;
    if (path_fault(path))
        return ROUTE_UNCOUNTABLE;
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (path_may_match(routes[i].paths, path))
            return wants_websocket && routes[i].route != ROUTE_RESPONSES ? ROUTE_UNCOUNTABLE
                                                                         : routes[i].route;
    if (!is_model_host(host) || (!wants_websocket && is_free(path)))
        return ROUTE_OTHER;
    return ROUTE_UNCOUNTABLE;
}

struct llm_name llm_model_in_path(struct span target)
{
    struct span rest = path_of(target);

    while (rest.len)
        if (span_is(span_split(&rest, '/'), "models"))
            break;
    return llm_name_from(span_split(&rest, ':'));
}
