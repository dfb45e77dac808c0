/* Prometheus's text format. Every label here is a plain name, so none needs escaping. */
#include "api/daemon/request.h"

static void begin_family(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP keyweir_%s %s\n# TYPE keyweir_%s %s\n", name, help, name, type);
}

static void add_sample(struct buffer *out, const char *name, const json_t *status,
                       const char *labels, json_int_t value)
{
    buffer_printf(out, "keyweir_%s{tenant=\"%s\",sandbox=\"%s\"%s} %lld\n", name,
                  json_field_text(status, "tenant"), json_field_text(status, "id"), labels, value);
}

static void add_events(struct buffer *out, const json_t *status, struct arena *arena)
{
    const char *event;
    const char *verdict;
    json_t *verdicts;
    json_t *count;

    json_object_foreach (json_field(json_field(status, "counts"), "events"), event, verdicts)
        json_object_foreach (verdicts, verdict, count)
            add_sample(out, "events_total", status,
                       arena_printf(arena, ",event=\"%s\",verdict=\"%s\"", event, verdict),
                       json_integer_value(count));
}

static const char **visible_tenants(const struct request *request, bool *sees_all)
{
    const struct host_config *config = &request->daemon->config;
    const struct tenant *own = host_config_tenant(config, request->tenant);
    const char **names = NULL;

    *sees_all = own && own->sees_all_metrics;
    for (const struct tenant *tenant = config->tenants; tenant; tenant = tenant->next)
        if (*sees_all || tenant == own)
            texts_add(request->arena, &names, tenant->name);
    return names;
}

static void add_totals(struct buffer *out, const struct request *request, const json_t *statuses)
{
    bool sees_all;

    begin_family(out, "sandboxes", "gauge", "Sandboxes that are running.");
    TEXTS_FOREACH (tenant, visible_tenants(request, &sees_all)) {
        size_t count = 0;

        for (size_t i = 0; i < json_array_size(statuses); i++)
            count += strcmp(json_field_text(json_array_get(statuses, i), "tenant"), tenant) == 0;
        buffer_printf(out, "keyweir_sandboxes{tenant=\"%s\"} %zu\n", tenant, count);
    }
    begin_family(out, "api_requests_total", "counter",
                 "Requests to this daemon; code 0 if the client left first.");
    for (size_t status = 0; sees_all && status < HTTP_STATUS_LIMIT; status++)
        if (request->daemon->answers[status])
            buffer_printf(out, "keyweir_api_requests_total{code=\"%zu\"} %llu\n", status,
                          (unsigned long long)request->daemon->answers[status]);
}

static struct result answer(struct request *request, json_t *statuses, struct error *err)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    json_t *status;
    size_t index;

    add_totals(&out, request, statuses);
    begin_family(&out, "sandbox_up", "gauge", "Whether the sandbox answered.");
    json_array_foreach (statuses, index, status)
        add_sample(&out, "sandbox_up", status, "", json_field(status, "counts") != NULL);
    begin_family(&out, "events_total", "counter", "Events of the audit log.");
    json_array_foreach (statuses, index, status)
        add_events(&out, status, request->arena);
    begin_family(&out, "bytes_total", "counter", "Bytes of the connections that have closed.");
    json_array_foreach (statuses, index, status)
        TEXTS_FOREACH (
            way, json_field(status, "counts") ? ((const char *[]){"sent", "received", NULL}) : NULL)
            add_sample(&out, "bytes_total", status,
                       arena_printf(request->arena, ",direction=\"%s\"", way),
                       json_integer_value(json_field(json_field(status, "counts"), way)));
    if (out.failed || request->arena->failed)
        return error_no_memory(err);
    exchange_answer(request->exchange, HTTP_OK, "text/plain; version=0.0.4", buffer_span(&out));
    return RESULT_OK;
}

struct result metrics_show(struct request *request, struct error *err)
{
    return survey_start(request, visible_tenants(request, &(bool){false}), answer, err);
}
