#include "api/daemon/request.h"

#define SANDBOX "/v1/sandboxes/*"

extern const struct span openapi_json;

static struct result tell_health(struct request *request, struct error *err)
{
    (void)err;
    request_answer(request, HTTP_OK,
                   json_pack("{s:s, s:s}", "status", "ok", "version", KEYWEIR_VERSION));
    return RESULT_OK;
}

static struct result describe_api(struct request *request, struct error *err)
{
    (void)err;
    exchange_answer(request->exchange, HTTP_OK, "application/json", openapi_json);
    return RESULT_OK;
}

const struct route daemon_routes[] = {
    {"GET", "/healthz", tell_health, TRAIT_OPEN},
    {"GET", "/v1/openapi.json", describe_api, TRAIT_OPEN},
    {"GET", "/metrics", metrics_show},
    {"GET", "/v1/sandboxes", sandbox_list, .parameters = "label*"},
    {"POST", "/v1/sandboxes", sandbox_create, TRAIT_JSON},
    {"GET", SANDBOX, sandbox_get},
    {"DELETE", SANDBOX, sandbox_delete},
    {"GET", SANDBOX "/policy", policy_show},
    {"PUT", SANDBOX "/policy", policy_replace, TRAIT_JSON},
    {"GET", SANDBOX "/secrets", secret_list},
    {"PUT", SANDBOX "/secrets/*", secret_set, TRAIT_JSON},
    {"DELETE", SANDBOX "/secrets/*", secret_revoke},
    {"POST", SANDBOX "/secrets/*/renew", secret_renew},
    {"POST", SANDBOX "/exec", sandbox_exec, TRAIT_JSON | TRAIT_TRANSFER},
    {"PUT", SANDBOX "/files", file_put, TRAIT_UPLOAD | TRAIT_TRANSFER, "path"},
    {"GET", SANDBOX "/files", file_get, TRAIT_TRANSFER, "path"},
    {"GET", SANDBOX "/events", tail_events, .parameters = "follow after"},
    {"GET", SANDBOX "/output", tail_output, .parameters = "follow"},
    {NULL},
};
