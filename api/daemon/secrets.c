/* A sandbox's secrets, whose values go in and never come out. */
#include "api/daemon/request.h"
#include "base/base64.h"
#include "vault/sources/source.h"

static struct result answer_list(struct request *request, json_t *status, struct error *err)
{
    (void)err;
    request_answer(request, HTTP_OK, json_pack("{s:O}", "secrets", json_field(status, "secrets")));
    return RESULT_OK;
}

struct result secret_list(struct request *request, struct error *err)
{
    return call_sandbox(request, json_pack("{s:s}", "command", "status"), answer_list, err);
}

static struct result change(struct request *request, const char *command, struct span value,
                            struct error *err)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};

    base64_encode(&encoded, value);
    return call_sandbox(request,
                        json_pack("{s:s, s:o, s:s}", "command", command, "name",
                                  json_text(request->routing.words[1]), "value",
                                  buffer_text(&encoded)),
                        answer_nothing, err);
}

struct result secret_set(struct request *request, struct error *err)
{
    struct span value = span_of(json_field_text(request->body, "value"));

    TRY(json_shape_check(request->body, "a secret", "s:value!", err));
    TRY(secret_value_clean(&value, request->routing.words[1], "the request", err));
    return change(request, "set", value, err);
}

struct result secret_renew(struct request *request, struct error *err)
{
    return change(request, "renew", SPAN(""), err);
}

struct result secret_revoke(struct request *request, struct error *err)
{
    return change(request, "revoke", SPAN(""), err);
}
