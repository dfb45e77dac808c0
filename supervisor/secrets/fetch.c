/* Resolves the service or the proxy, and has keyweir-fetch send the request. */
#include "supervisor/secrets/fetch.h"

#include "base/file.h"
#include "base/nvlist.h"
#include "base/text.h"
#include "netd/upstream/outbound.h"
#include "policy/rule_syntax.h"
#include "vault/sources/fetch/request.h"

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
    struct nv_reader answer = nv_read(output);
    unsigned status = (unsigned)nv_number(&answer, FETCH_STATUS, FETCH_STATUS_MAX);

    if (fault || !nv_has(&answer, FETCH_REPLY) || answer.failed)
        fail(fetch, fault ? "it did not answer in time" : "the helper failed");
    else
        fetch->done(status, nv_bytes(&answer, FETCH_REPLY), fetch->context);
}

static void add_first_hop(const struct fetch *fetch, const struct resolution *resolution,
                          struct buffer *out)
{
    const struct upstream_proxy *proxy = &fetch->client->config->upstream.proxy;
    CLEANUP(buffer_free) struct buffer addresses = {0};
    CLEANUP(buffer_free) struct buffer authority = {0};

    for (size_t i = 0; i < resolution->count; i++) {
        buffer_printf(&addresses, i ? "," : "*:%u:", fetch->first_hop.port);
        text_as_host(&addresses, address_text(resolution->addresses[i]).text);
    }
    nv_add_text(out, FETCH_ADDRESSES, buffer_text(&addresses));
    if (fetch->uses_proxy) {
        text_as_host(&authority, proxy->host);
        buffer_printf(&authority, ":%u", proxy->port);
        nv_add_text(out, FETCH_PROXY, buffer_text(&authority));
        if (span_of(proxy->credentials).len)
            nv_add_text(out, FETCH_PROXY_CREDENTIALS, proxy->credentials);
    }
    out->failed |= addresses.failed || authority.failed;
}

static void write_request(const struct fetch *fetch, const struct resolution *resolution,
                          struct buffer *out)
{
    nv_add_text(out, FETCH_METHOD, fetch->request.method);
    nv_add_text(out, FETCH_URL, fetch->request.url);
    nv_add_bytes(out, FETCH_BODY, buffer_span(&fetch->request.body));
    nv_add_number(out, FETCH_MARK, outbound_mark());
    add_first_hop(fetch, resolution, out);
    for (struct span lines = buffer_span(&fetch->request.headers); lines.len;) {
        size_t header = nv_begin(out, FETCH_HEADER);

        buffer_add(out, span_split(&lines, '\n'));
        buffer_add_string(out, "");
        nv_end(out, header);
    }

    size_t roots = nv_begin(out, FETCH_ROOTS);

    fd_add_content(fetch->client->roots, out);
    nv_end(out, roots);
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
    write_request(fetch, resolution, &input);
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
