/* netd's end of the channel to the supervisor, and what it reports there. */
#include "base/redaction.h"
#include "netd/broker.h"
#include "netd/services.h"

void tell_supervisor(struct broker *broker, struct buffer *notice)
{
    channel_send_frame(broker->supervisor, notice, -1);
    buffer_free(notice);
}

void tell_supervisor_error(struct broker *broker, enum netd_notice type, const struct error *err)
{
    struct buffer notice = netd_message_begin(type);

    netd_add_error(&notice, err);
    tell_supervisor(broker, &notice);
}

void tell_user(struct broker *broker, const char *text)
{
    struct buffer notice = netd_message_begin(NETD_MESSAGE);

    nv_add_text(&notice, "text", text);
    tell_supervisor(broker, &notice);
}

static void on_log_failed(const struct error *err, void *context)
{
    struct broker *broker = context;

    if (!broker->is_cut_off)
        tell_supervisor_error(broker, NETD_FAILED, err);
    broker->is_cut_off = true;
}

bool broker_flush(struct broker *broker)
{
    struct error err;

    if (result_failed(audit_flush(broker->log, &err))) {
        on_log_failed(&err, broker);
        /* The gate must not act on the answers that were waiting for this write. */
        if (broker->gate)
            channel_abandon(broker->gate);
    }
    return !broker->is_cut_off;
}

static void on_sealed(void *broker)
{
    struct buffer notice = netd_message_begin(NETD_SEALED);

    tell_supervisor(broker, &notice);
}

static void on_refused(const struct refusal *refusal, void *broker)
{
    struct buffer notice = netd_message_begin(NETD_REFUSAL);

    nv_add_bytes(&notice, "refusal", span_bytes(refusal, sizeof *refusal));
    tell_supervisor(broker, &notice);
}

const struct audit_hooks broker_audit_hooks = {
    .sign = service_sign_seal,
    .sealed = on_sealed,
    .rotate = service_rotate_log,
    .failed = on_log_failed,
    .refused = on_refused,
};

static struct span mask_real_values(const void *context, struct span text, struct buffer *scratch)
{
    const struct broker *broker = context;

    return redaction_mask(&broker->leases, &broker->undeclared_keys, text, scratch);
}

static struct result on_request(struct span request, int socket, void *broker)
{
    return supervisor_request_handle(broker, request, socket);
}

static void on_supervisor_gone(const char *why, void *context)
{
    (void)why;
    event_base_loopbreak(((struct broker *)context)->loop);
}

struct result broker_start(struct broker *broker, struct event_base *loop, struct error *err)
{
    static const struct channel_handlers handlers = {.frame = on_request,
                                                     .ended = on_supervisor_gone};

    *broker = (struct broker){.loop = loop, .vmm_log = -1};
    broker->supervisor =
        channel_new(loop, NETD_FD_CHANNEL, CHANNEL_CONFINED_END, &handlers, broker);
    redaction_set(mask_real_values, broker);
    return broker->supervisor ? RESULT_OK : error_no_memory(err);
}
