/* Lists, shows and ends sandboxes. */
#include "api/daemon/request.h"

json_t *sandbox_describe(const json_t *status)
{
    static const char *const shown[] = {"id",           "sandbox",    "state",    "link",
                                        "started",      "labels",     "revision", "secrets",
                                        "idle_timeout", "attachment", "counts",   NULL};
    json_t *description = json_object();

    TEXTS_FOREACH (key, shown)
        json_object_set(description, key, json_object_get(status, key));
    return description;
}

/* Each of `wanted` is KEY=VALUE, or a KEY with any value. */
static bool has_labels(const json_t *status, const char *const *wanted)
{
    TEXTS_FOREACH (label, wanted) {
        size_t len = strcspn(label, "=");
        const char *value =
            json_string_value(json_object_getn(json_field(status, "labels"), label, len));

        if (!value || (label[len] && strcmp(value, label + len + 1) != 0))
            return false;
    }
    return true;
}

static struct result answer_list(struct request *request, json_t *statuses, struct error *err)
{
    const char **labels = exchange_parameters(request->exchange, "label");
    json_auto_t *list = json_array();

    for (size_t i = 0; i < json_array_size(statuses); i++)
        if (has_labels(json_array_get(statuses, i), labels) &&
            json_array_append_new(list, sandbox_describe(json_array_get(statuses, i))) < 0)
            return error_no_memory(err);
    if (request->arena->failed)
        return error_no_memory(err);
    request_answer(request, HTTP_OK, json_pack("{s:O}", "sandboxes", list));
    return RESULT_OK;
}

struct result sandbox_list(struct request *request, struct error *err)
{
    TEXTS_FOREACH (label, exchange_parameters(request->exchange, "label"))
        if (!*label || *label == '=')
            return error_usage(err,
                               "write a filter as label=KEY=VALUE, or label=KEY for any value");
    return survey_start(request, (const char *[]){request->tenant, NULL}, answer_list, err);
}

static struct result answer_status(struct request *request, json_t *status, struct error *err)
{
    (void)err;
    request_answer(request, HTTP_OK, sandbox_describe(status));
    return RESULT_OK;
}

struct result sandbox_get(struct request *request, struct error *err)
{
    return call_sandbox(request, json_pack("{s:s}", "command", "status"), answer_status, err);
}

struct result sandbox_delete(struct request *request, struct error *err)
{
    return call_sandbox(request, json_pack("{s:s}", "command", "stop"), answer_nothing, err);
}
