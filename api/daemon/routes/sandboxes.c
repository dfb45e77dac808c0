/* The routes that list, show and end sandboxes. */
#include "api/daemon/common/call.h"
#include "api/daemon/common/survey.h"
#include "api/daemon/routes/table.h"

/* `wanted` is KEY=VALUE, or a KEY with any value. */
static bool has_label(const struct control_status *status, const char *wanted)
{
    struct span value = span_of(wanted);
    struct span name = span_split(&value, '=');

    for (size_t i = 0; i < status->label_count; i++)
        if (span_is(name, status->labels[i].name))
            return !strchr(wanted, '=') || span_is(value, status->labels[i].value);
    return false;
}

static bool has_labels(const struct control_status *status, const char *const *wanted)
{
    TEXTS_FOREACH (label, wanted)
        if (!has_label(status, label))
            return false;
    return true;
}

static json_t *describe_surveyed(const struct surveyed_sandbox *sandbox)
{
    return sandbox->has_answered
               ? sandbox_describe(&sandbox->status)
               : json_pack("{s:o, s:s}", "id", json_text(sandbox->id), "state", "unresponsive");
}

static struct result answer_list(struct daemon_request *request,
                                 const struct surveyed_sandboxes *sandboxes, struct error *err)
{
    const char **labels = exchange_parameters(request->exchange, "label");
    json_auto_t *list = json_array();
    const struct surveyed_sandbox *sandbox;

    TAILQ_FOREACH (sandbox, sandboxes, link)
        if (has_labels(&sandbox->status, labels) &&
            json_array_append_new(list, describe_surveyed(sandbox)) < 0)
            return error_no_memory(err);
    if (request->arena->failed)
        return error_no_memory(err);
    request_answer(request, HTTP_OK, json_pack("{s:O}", "sandboxes", list));
    return RESULT_OK;
}

struct result sandbox_list(struct daemon_request *request, struct error *err)
{
    TEXTS_FOREACH (label, exchange_parameters(request->exchange, "label"))
        if (!*label || *label == '=')
            return error_usage(err,
                               "write a filter as label=KEY=VALUE, or label=KEY for any value");
    return survey_start(request, (const char *[]){request->tenant, NULL}, answer_list, err);
}

static struct result answer_status(struct daemon_request *request, const union control_reply *reply,
                                   struct error *err)
{
    (void)err;
    request_answer(request, HTTP_OK, sandbox_describe(&reply->status));
    return RESULT_OK;
}

struct result sandbox_get(struct daemon_request *request, struct error *err)
{
    return call_sandbox(request, &(struct control_request){.kind = CONTROL_STATUS}, answer_status,
                        err);
}

struct result sandbox_delete(struct daemon_request *request, struct error *err)
{
    return call_sandbox(request, &(struct control_request){.kind = CONTROL_STOP}, answer_no_content,
                        err);
}
