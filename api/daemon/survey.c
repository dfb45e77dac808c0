/* Asks many sandboxes at once, so that one which hangs costs a moment and no more. */
#include "api/daemon/request.h"

enum {
    PATIENCE_S = 2
};

struct survey {
    json_t *statuses;
    size_t awaited;
    call_sequel *then;
};

static void abandon(void *work)
{
    json_decref(((struct survey *)work)->statuses);
}

static void count_down(struct request *request)
{
    struct survey *survey = request->work;
    struct error err;

    if (--survey->awaited)
        return;
    for (size_t i = json_array_size(survey->statuses); i--;)
        if (!json_field(json_array_get(survey->statuses, i), "state"))
            json_array_remove(survey->statuses, i);
    if (result_failed(survey->then(request, survey->statuses, &err)))
        request_fail(request, &err);
}

static void on_status(struct request *request, json_t *answer, const struct error *err,
                      void *status)
{
    if (!err)
        json_object_update(status, answer);
    else if (err->code == ERROR_NO_ANSWER || err->code == ERROR_UNAVAILABLE)
        json_object_set_new(status, "state", json_string("unresponsive"));
    count_down(request);
}

static struct result ask_tenants_own(struct request *request, const char *tenant, struct error *err)
{
    struct survey *survey = request->work;
    AUTO_CLOSE int folder = -1;

    TRY(tenant_sockets(tenant, &folder, err));
    TEXTS_FOREACH (id, control_folder_list(folder, request->arena)) {
        json_t *status = json_pack("{s:o, s:s}", "id", json_text(id), "tenant", tenant);

        if (json_array_append_new(survey->statuses, status) < 0)
            return error_no_memory(err);
        survey->awaited++;
        if (result_failed(
                call_start(request,
                           (struct call_setup){folder, id, json_pack("{s:s}", "command", "status"),
                                               NULL, PATIENCE_S, on_status, status},
                           err)))
            on_status(request, NULL, err, status);
    }
    return RESULT_OK;
}

struct result survey_start(struct request *request, const char *const *tenants, call_sequel *then,
                           struct error *err)
{
    struct survey *survey = request_work(request, sizeof *survey, abandon);

    if (!survey)
        return error_no_memory(err);
    *survey = (struct survey){json_array(), 1, then};
    TEXTS_FOREACH (tenant, tenants)
        TRY(ask_tenants_own(request, tenant, err));
    count_down(request);
    return RESULT_OK;
}
