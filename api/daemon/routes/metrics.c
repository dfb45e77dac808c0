/* Prometheus's text format. Every label here is a plain name, so none needs escaping. */
#include "api/daemon/common/survey.h"
#include "api/daemon/routes/table.h"

static void begin_family(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP keyweir_%s %s\n# TYPE keyweir_%s %s\n", name, help, name, type);
}

static void add_sample(struct buffer *out, const char *name, const struct surveyed_sandbox *sandbox,
                       const char *labels, uint64_t value)
{
    buffer_printf(out, "keyweir_%s{tenant=\"%s\",sandbox=\"%s\"%s} %llu\n", name, sandbox->tenant,
                  sandbox->id, labels, (unsigned long long)value);
}

static void add_events(struct buffer *out, const struct surveyed_sandbox *sandbox,
                       struct arena *arena)
{
    const struct control_counts *counts = &sandbox->status.counts;

    for (size_t i = 0; i < counts->event_count; i++) {
        const struct control_event_count *event = &counts->events[i];

        for (size_t j = 0; j < event->verdict_count; j++)
            add_sample(out, "events_total", sandbox,
                       arena_printf(arena, ",event=\"%s\",verdict=\"%s\"", event->event,
                                    event->verdicts[j].verdict),
                       event->verdicts[j].count);
    }
}

static void add_bytes(struct buffer *out, const struct surveyed_sandbox *sandbox)
{
    const struct control_counts *counts = &sandbox->status.counts;

    if (!sandbox->has_answered)
        return;
    add_sample(out, "bytes_total", sandbox, ",direction=\"sent\"", counts->bytes_sent);
    add_sample(out, "bytes_total", sandbox, ",direction=\"received\"", counts->bytes_received);
}

static const char **visible_tenants(const struct daemon_request *request, bool *sees_all)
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

static void add_totals(struct buffer *out, const struct daemon_request *request,
                       const struct surveyed_sandboxes *sandboxes)
{
    const struct surveyed_sandbox *sandbox;
    bool sees_all;

    begin_family(out, "sandboxes", "gauge", "Sandboxes that are running.");
    TEXTS_FOREACH (tenant, visible_tenants(request, &sees_all)) {
        size_t count = 0;

        TAILQ_FOREACH (sandbox, sandboxes, link)
            count += strcmp(sandbox->tenant, tenant) == 0;
        buffer_printf(out, "keyweir_sandboxes{tenant=\"%s\"} %zu\n", tenant, count);
    }
    begin_family(out, "api_requests_total", "counter",
                 "Requests to this daemon; code 0 if the client left first.");
    for (size_t status = 0; sees_all && status < HTTP_STATUS_LIMIT; status++)
        if (request->daemon->answer_counts[status])
            buffer_printf(out, "keyweir_api_requests_total{code=\"%zu\"} %llu\n", status,
                          (unsigned long long)request->daemon->answer_counts[status]);
}

static struct result answer(struct daemon_request *request,
                            const struct surveyed_sandboxes *sandboxes, struct error *err)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    const struct surveyed_sandbox *sandbox;

    add_totals(&out, request, sandboxes);
    begin_family(&out, "sandbox_up", "gauge", "Whether the sandbox answered.");
    TAILQ_FOREACH (sandbox, sandboxes, link)
        add_sample(&out, "sandbox_up", sandbox, "", sandbox->has_answered);
    begin_family(&out, "events_total", "counter", "Events of the audit log.");
    TAILQ_FOREACH (sandbox, sandboxes, link)
        add_events(&out, sandbox, request->arena);
    begin_family(&out, "bytes_total", "counter", "Bytes of the connections that have closed.");
    TAILQ_FOREACH (sandbox, sandboxes, link)
        add_bytes(&out, sandbox);
    if (out.failed || request->arena->failed)
        return error_no_memory(err);
    exchange_answer(request->exchange, HTTP_OK, "text/plain; version=0.0.4", buffer_span(&out));
    return RESULT_OK;
}

struct result metrics_get(struct daemon_request *request, struct error *err)
{
    return survey_start(request, visible_tenants(request, &(bool){false}), answer, err);
}
