/* Who may ask what, and the form of the answers. */
#include <openssl/crypto.h>

#include "api/opensandbox/egress.h"
#include "base/text.h"

enum trait {
    OPEN = 1,
    WRITES_VAULT = 2,
};

static struct result tell_health(struct request *request, struct error *err)
{
    const struct supervisor *supervisor = request->egress->supervisor;

    if (supervisor_state(supervisor) != RUN_STARTING && netd_has_gate(supervisor->netd))
        return RESULT_OK;
    request->status = HTTP_UNAVAILABLE;
    return error_set(err, "the gate is starting");
}

static struct result forbid(struct request *request, struct error *err)
{
    request->status = HTTP_FORBIDDEN;
    return error_set(err, "the vault's values are never shown");
}

static const struct route routes[] = {
    {"GET", "/healthz", tell_health, OPEN},
    {"GET", "/policy", policy_get},
    {"POST", "/policy", policy_put},
    {"PUT", "/policy", policy_put},
    {"PATCH", "/policy", policy_patch},
    {"DELETE", "/policy", policy_delete},
    {"GET", "/credential-vault", vault_get},
    {"POST", "/credential-vault", vault_create, WRITES_VAULT},
    {"PATCH", "/credential-vault", vault_patch, WRITES_VAULT},
    {"DELETE", "/credential-vault", vault_delete, WRITES_VAULT},
    {"GET", "/credential-vault/_active", forbid, OPEN},
    {"GET", "/credential-vault/*", vault_list},
    {"GET", "/credential-vault/*/*", vault_get_entry},
    {NULL},
};

static bool is_private_enough(const struct request *request)
{
    struct prefix range;

    for (struct span rest = SPAN("127.0.0.0/8,::1"); rest.len;)
        if (prefix_parse(span_split(&rest, ','), &range) && prefix_contains(range, request->peer))
            return true;
    for (struct span rest = span_of(request->egress->trusted_proxies); rest.len;)
        if (prefix_parse(span_trim(span_split(&rest, ',')), &range) &&
            prefix_contains(range, request->peer))
            return span_is_nocase(span_of(request->forwarded_proto), "https");
    return false;
}

static struct result refuse(struct request *request, enum http_status status, const char *text,
                            struct error *err)
{
    request->status = status;
    return error_set(err, "%s", text);
}

static struct result admit(struct request *request, struct error *err)
{
    const struct egress *egress = request->egress;
    const struct route *route = request->routing.route;
    uint8_t token[SHA256_DIGEST_LENGTH];

    SHA256((const uint8_t *)request->token, strlen(request->token), token);
    /* An open route's body would be read for a stranger. */
    if (route && route->traits & OPEN)
        request->is_trial = false;
    else if (CRYPTO_memcmp(token, egress->token, sizeof token) != 0)
        return refuse(request, HTTP_UNAUTHORIZED,
                      "send the token in the header OPENSANDBOX-EGRESS-AUTH", err);
    if (!route)
        return request->routing.allowed
                   ? refuse(request, HTTP_WRONG_METHOD, "this path does not take that method", err)
                   : refuse(request, HTTP_NOT_FOUND, "there is no such path", err);
    if (route->traits & WRITES_VAULT && !egress->is_trusted)
        return refuse(request, HTTP_PRECONDITION_FAILED,
                      "the workload is not given our CA; set "
                      "OPENSANDBOX_EGRESS_MITMPROXY_TRANSPARENT, or give --export",
                      err);
    if (route->traits & WRITES_VAULT && egress->requires_tls && !is_private_enough(request))
        return refuse(
            request, HTTP_UPGRADE_REQUIRED,
            "the vault is written over loopback, or through a trusted proxy that ends TLS", err);
    return RESULT_OK;
}

void egress_serve(struct request *request, struct buffer *answer)
{
    struct error err;

    request->routing = route_find(routes, request->method, request->path, &request->arena);

    struct result served = admit(request, &err);

    if (!result_failed(served) && !request->is_trial)
        served = request->routing.route->serve(request, &err);
    if (!request->status && result_failed(served))
        request->status = error_exit_status(&err) == EXIT_USAGE ? HTTP_BAD_REQUEST : HTTP_FAILED;
    if (!request->status && !request->is_trial)
        request->status = HTTP_OK;

    AUTO_FREE char *json = result_failed(served) ? NULL : json_dumps(request->answer, JSON_COMPACT);

    buffer_add_number(answer, request->status, 2);
    buffer_add_string(answer, json ? "application/json" : "text/plain; charset=utf-8");
    buffer_add_string(answer,
                      request->status == HTTP_WRONG_METHOD ? request->routing.allowed : NULL);
    if (result_failed(served)) {
        text_as_ascii(answer, span_of(err.text));
        buffer_add(answer, SPAN("\n"));
    } else if (request->status != HTTP_NO_CONTENT) {
        buffer_add(answer, json ? span_of(json) : SPAN("ok"));
    }
}
