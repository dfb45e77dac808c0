/* Asks each running sandbox for its ports. */
#include "supervisor/port_holder.h"

#include "control/client.h"

static bool is_wildcard(struct address address)
{
    return address_is_unset(address) || address_equal(address, address_from_ipv4(&(uint32_t){0}));
}

static bool has_port(const struct control_status *status, struct endpoint host)
{
    for (size_t i = 0; i < status->port_count; i++) {
        struct address address;

        if (status->ports[i].host_port == host.port &&
            address_parse(span_of(status->ports[i].address), &address) &&
            (address_equal(address, host.address) || is_wildcard(address) ||
             is_wildcard(host.address)))
            return true;
    }
    return false;
}

static struct result ask_status(const char *id, struct arena *arena, union control_reply *reply)
{
    OWNED(control_call_close) struct control_call *call = NULL;
    struct error ignored;

    TRY(control_call_open_blocking((struct control_address){.id = id},
                                   &(struct control_request){.kind = CONTROL_STATUS}, &call,
                                   &ignored));
    return control_call_finish(call, arena, reply, &ignored);
}

static bool is_same_sandbox(const struct control_status *status, const struct sandbox *sandbox)
{
    return sandbox->file && span_is(span_of(status->file), sandbox->file) &&
           span_is(span_of(status->sandbox), sandbox->name);
}

void port_holder_describe(const struct spec *spec, struct endpoint host, struct buffer *out)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char **ids = NULL;
    struct error ignored;

    TEXTS_FOREACH (id, result_failed(control_list(NULL, &arena, &ids, &ignored)) ? NULL : ids) {
        union control_reply reply;

        if (result_failed(ask_status(id, &arena, &reply)) || !has_port(&reply.status, host))
            continue;
        if (!is_same_sandbox(&reply.status, spec->sandbox)) {
            buffer_printf(out,
                          "the sandbox %s has it; choose another port of the host's, or "
                          "end that sandbox with 'keyweir stop %s'",
                          id, id);
            return;
        }
        buffer_printf(out, "this sandbox is already running, as %s; ", id);
        if (span_is(span_of(reply.status.mode), "run"))
            buffer_printf(out, "'keyweir exec %s' opens a shell in it, and ", id);
        buffer_printf(out, "'keyweir stop %s' ends it", id);
        return;
    }
}
