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

static struct result answer_list(struct request *request, json_t *statuses, struct error *err)
{
    json_t *list = json_array();

    (void)err;
    for (size_t i = 0; i < json_array_size(statuses); i++)
        json_array_append_new(list, sandbox_describe(json_array_get(statuses, i)));
    request_answer(request, HTTP_OK, json_pack("{s:o}", "sandboxes", list));
    return RESULT_OK;
}

struct result sandbox_list(struct request *request, struct error *err)
{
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
