/* Resolves the service or the proxy, and has keyweir-fetch send the request. */
#include "supervisor/secrets/fetch.h"

#include "base/file.h"
#include "base/text.h"
#include "netd/upstream/outbound.h"
#include "policy/rule_syntax.h"

void fetch_stop(struct fetch *fetch)
{
    names_cancel(&fetch->lookup);
    capture_stop(&fetch->helper);
    token_request_free(&fetch->request);
}

static void fail(struct fetch *fetch, const char *why)
{
    fetch_stop(fetch);
    fetch->done(0, span_of(why), fetch->context);
}

static void on_helper_done(const char *fault, struct span output, void *context)
{
    struct fetch *fetch = context;
    uint64_t status;

    if (fault || !span_to_number(span_first(output, 3), 999, &status))
        fail(fetch, fault ? "it did not answer in time" : "the helper failed");
    else
        fetch->done((unsigned)status, span_after(output, 3), fetch->context);
}

static void describe(const struct fetch *fetch, const struct resolution *resolution,
                     struct buffer *out)
{
    const struct upstream_proxy *proxy = &fetch->client->config->upstream.proxy;

    buffer_add_number(out, outbound_mark(), 4);
    buffer_add_string(out, fetch->request.method);
    buffer_add_string(out, fetch->request.url);
    if (fetch->uses_proxy) {
        text_as_host(out, proxy->host);
        buffer_printf(out, ":%u", proxy->port);
    }
    buffer_add_string(out, "");
    buffer_add_string(out, fetch->uses_proxy ? proxy->credentials : NULL);
    for (size_t i = 0; i < resolution->count; i++) {
        buffer_printf(out, i ? "," : "*:%u:", fetch->first_hop.port);
        text_as_host(out, address_text(resolution->addresses[i]).text);
    }
    buffer_add_string(out, "");
    buffer_add(out, buffer_span(&fetch->request.headers));
    buffer_add_string(out, "");
    buffer_add(out, buffer_span(&fetch->request.body));
    buffer_add_string(out, "");
    fd_add_content(fetch->client->roots, out);
}

/* The host's own configuration names the service, so its address is not screened. */
static void on_resolved(const struct resolution *resolution, void *context)
{
    CLEANUP(buffer_free) struct buffer input = {0};
    struct fetch *fetch = context;
    AUTO_CLOSE int fd = -1;
    struct error err = {.text = "out of memory"};

    if (resolution->count == 0) {
        fail(fetch, reason_template(resolution->fault ? resolution->fault : REASON_NO_ADDRESS));
        return;
    }
    describe(fetch, resolution, &input);
    token_request_free(&fetch->request);
    fetch->helper = (struct capture){.loop = fetch->client->loop,
                                     .timeout_s = fetch->timeout_s,
                                     .done = on_helper_done,
                                     .context = fetch};
    if (input.failed || result_failed(file_in_memory("request", buffer_span(&input), &fd, &err)) ||
        result_failed(capture_helper(&fetch->helper, HELPER_FETCH, fd, &err)))
        fail(fetch, err.text);
}

void fetch_start(struct fetch *fetch)
{
    const struct host_config *config = fetch->client->config;
    enum protocol scheme;
    struct span target;
    struct error err;

    if (result_failed(destination_parse(span_of(fetch->request.url), &fetch->first_hop, &scheme,
                                        &target, &err))) {
        fail(fetch, err.text);
        return;
    }

    struct host_text host = destination_host(&fetch->first_hop);

    fetch->uses_proxy = upstream_uses_proxy(&config->upstream, &fetch->first_hop);
    if (fetch->uses_proxy)
        fetch->first_hop.port = config->upstream.proxy.port;
    fetch->lookup = (struct name_request){.resolved = on_resolved, .context = fetch};
    names_resolve(fetch->client->resolver,
                  fetch->uses_proxy ? config->upstream.proxy.host : host.text, &fetch->lookup);
}
