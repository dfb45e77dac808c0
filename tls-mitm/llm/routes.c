/* The paths of each provider's API, and which of them make a model spend tokens. */
#include "tls-mitm/llm/routes.h"

#include "base/percent.h"
#include "policy/model_hosts.h"
#include "policy/path.h"

#define PATHS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `paths` apply on every host, so each must be specific enough not to match unrelated APIs. */
static const struct {
    enum llm_route route;
    const char *const *paths;
    const char *const *paths_on_model_hosts;
} routes[] = {
    {.route = ROUTE_CHAT,
     .paths = PATHS("*/chat/completions", "*/v1/completions", "*/openai/deployments/*/completions",
                    "*/mistralai/models/*:rawPredict", "*/mistralai/models/*:streamRawPredict"),
     .paths_on_model_hosts = PATHS("*/completions")},
    {.route = ROUTE_EMBEDDINGS,
     .paths = PATHS("*/v1/embeddings", "*/openai/deployments/*/embeddings", "*:embedContent",
                    "*:batchEmbedContents", "*/publishers/google/models/*embedding*:predict"),
     .paths_on_model_hosts = PATHS("*/embeddings", "*/v1/embed", "*/v2/embed")},
    {.route = ROUTE_RESPONSES,
     .paths = PATHS("/responses", "*/v1/responses", "*/openai/responses", "*/codex/responses",
                    "*/responses/compact")},
    {.route = ROUTE_MESSAGES,
     .paths = PATHS("*/v1/messages", "*/anthropic/models/*:rawPredict",
                    "*/anthropic/models/*:streamRawPredict"),
     .paths_on_model_hosts =
         PATHS("/model/*anthropic.*/invoke", "/model/*anthropic.*/invoke-with-response-stream")},
    {.route = ROUTE_CONVERSE,
     .paths = NULL,
     .paths_on_model_hosts = PATHS("/model/*/converse", "/model/*/converse-stream")},
    {.route = ROUTE_GEMINI, .paths = PATHS("*:generateContent", "*:streamGenerateContent")},
    {.route = ROUTE_UNCOUNTABLE,
     .paths = PATHS("*/v1/batches", "*/openai/batches", "*/v1/messages/batches",
                    "*:batchGenerateContent", "*/v1/realtime", "*/v1/realtime/*",
                    "*/v1/threads/runs", "*/v1/threads/*/runs", "*GenerativeService*")},
};

/* Vertex counts tokens under a path that otherwise names a model. */
#define VERTEX_COUNT_PATH "*/publishers/anthropic/models/count-tokens:rawPredict"

/* The paths of a model API that spend no tokens. Cloud platforms put their own prefixes before a
 * provider's paths. */
static const char *const *const paths_without_tokens = PATHS(
    "*/v1/messages/count_tokens", "*/responses/input_tokens", "*:countTokens", "*:computeTokens",
    VERTEX_COUNT_PATH, "/model/*/count-tokens", "*/v1/responses/*/cancel",
    "/openai/responses/*/cancel", "*/v1/moderations", "*/v1/files", "/openai/files", "/v1/uploads",
    "/v1/uploads/*", "/openai/uploads", "/openai/uploads/*", "/upload/v1beta/files",
    /* Claude Code's and Codex's telemetry and feature flags. */
    "/api/event_logging/*", "/api/claude_code/metrics", "/api/eval/*", "/api/eval-authed/*",
    "/backend-api/codex/analytics-events/*",
    /* Gemini CLI's account, settings and telemetry, after a login with Google. */
    "/v1internal:loadCodeAssist", "/v1internal:onboardUser", "/v1internal:retrieveUserQuota",
    "/v1internal:listExperiments", "/v1internal:fetchAdminControls",
    "/v1internal:setCodeAssistGlobalUserSetting", "/v1internal:recordCodeAssistMetrics");

static bool may_start_work(const struct head *head)
{
    for (size_t i = 0; i < head->fields.count; i++)
        if (field_overrides_method(&head->fields.items[i]))
            return true;
    return !head->bodiless ||
           !(span_is(head->method, "GET") || span_is(head->method, "HEAD") ||
             span_is(head->method, "OPTIONS") || span_is(head->method, "DELETE"));
}

static bool plainly_matches(const char *const *patterns, struct span path)
{
    return !path_fault(path) && path_is_plain(path) && path_always_matches(patterns, path);
}

static bool spends_no_tokens(struct span path)
{
    return plainly_matches(paths_without_tokens, path);
}

/* Google's servers can take the method and the body's fields from the query. */
static bool query_overrides_method(struct span target)
{
    span_split(&target, '?');
    while (target.len)
        for (struct span pairs = span_split(&target, '&'); pairs.len;) {
            struct span pair = span_split(&pairs, ';');

            /* A query key can be encoded in as many ways as a path. */
            if (path_may_match(PATHS("$httpMethod"), span_split(&pair, '=')))
                return true;
        }
    return false;
}

/* Recognises a request that starts a model's work without a body that could be counted. */
static bool is_write_in_disguise(struct span target)
{
    struct span path = path_of(target);

    return path_may_match(PATHS("*generateContent"), path) ||
           (query_overrides_method(target) && !spends_no_tokens(path));
}

enum llm_route llm_route_of(const char *host, const struct head *head, bool wants_websocket)
{
    struct span path = path_of(head->target);

    if (!wants_websocket && !may_start_work(head))
        return is_model_host(host) && is_write_in_disguise(head->target) ? ROUTE_UNCOUNTABLE
                                                                         : ROUTE_OTHER;
    if (path_fault(path))
        return ROUTE_UNCOUNTABLE;
    if (!wants_websocket && plainly_matches(PATHS(VERTEX_COUNT_PATH), path))
        return ROUTE_OTHER;

    bool is_model_api = is_model_host(host);

    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (path_may_match(routes[i].paths, path) ||
            (is_model_api && path_may_match(routes[i].paths_on_model_hosts, path)))
            return wants_websocket && routes[i].route != ROUTE_RESPONSES ? ROUTE_UNCOUNTABLE
                                                                         : routes[i].route;
    if (!is_model_api || (!wants_websocket && spends_no_tokens(path)))
        return ROUTE_OTHER;
    return ROUTE_UNCOUNTABLE;
}

struct llm_name llm_model_in_path(struct span target)
{
    CLEANUP(buffer_free) struct buffer decoded = {0};
    struct span rest = path_of(target);

    if (span_starts_with(rest, SPAN("/model/"))) {
        rest = span_after(rest, strlen("/model/"));
        percent_decode(&decoded, span_split(&rest, '/'));
        return llm_name_from(buffer_span(&decoded));
    }
    while (rest.len)
        if (span_is(span_split(&rest, '/'), "models"))
            break;
    return llm_name_from(span_split(&rest, ':'));
}
