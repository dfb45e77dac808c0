/* The routes for a sandbox's secrets. They accept values, and never return one. */
#include "api/daemon/common/call.h"
#include "api/daemon/routes/table.h"
#include "control/json.h"
#include "vault/sources/source.h"

static struct result answer_list(struct daemon_request *request, const union control_reply *reply,
                                 struct error *err)
{
    (void)err;
    request_answer(request, HTTP_OK,
                   json_pack("{s:o}", "secrets", control_secrets_as_json(&reply->status)));
    return RESULT_OK;
}

struct result secret_list(struct daemon_request *request, struct error *err)
{
    return call_sandbox(request, &(struct control_request){.kind = CONTROL_STATUS}, answer_list,
                        err);
}

static struct result change(struct daemon_request *request, enum control_request_kind kind,
                            struct span value, struct error *err)
{
    struct control_request question = {
        .kind = kind, .secret = {.name = request->routing.segments[1], .value = value}};

    return call_sandbox(request, &question, answer_no_content, err);
}

struct result secret_set(struct daemon_request *request, struct error *err)
{
    struct span value = span_of(json_field_text(request->body, "value"));

    TRY(json_shape_check(request->body, "a secret", "s:value!", err));
    TRY(secret_value_clean(&value, request->routing.segments[1], "the request", err));
    return change(request, CONTROL_SET_SECRET, value, err);
}

struct result secret_renew(struct daemon_request *request, struct error *err)
{
    return change(request, CONTROL_RENEW_SECRET, SPAN(""), err);
}

struct result secret_revoke(struct daemon_request *request, struct error *err)
{
    return change(request, CONTROL_REVOKE_SECRET, SPAN(""), err);
}
