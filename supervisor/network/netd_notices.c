/* All that netd may tell the supervisor. netd may have been taken over, so each handler checks. */
#include <signal.h>

#include "supervisor/network/client_private.h"

static void on_failed(struct netd_client *netd, struct nv_reader *fields)
{
    struct error why;

    if (result_failed(netd_take_error(fields, &why)))
        netd->setup.hooks->failed(netd->setup.context, &why);
}

static void on_data_lost(struct netd_client *netd, struct nv_reader *fields)
{
    struct error why;

    if (result_failed(netd_take_error(fields, &why)))
        netd->setup.hooks->data_lost(netd->setup.context, &why);
}

static void on_message(struct netd_client *netd, struct nv_reader *fields)
{
    netd->setup.hooks->message(netd->setup.context, nv_text(fields, "text"));
}

static void on_tls_advice(struct netd_client *netd, struct nv_reader *fields)
{
    netd->setup.hooks->tls_advice(netd->setup.context, nv_text(fields, "text"));
}

static void on_refusal(struct netd_client *netd, struct nv_reader *fields)
{
    struct refusal refusal;

    nv_copy(fields, "refusal", &refusal, sizeof refusal);
    if (fields->failed || !refusal_is_valid(&refusal))
        nv_fail(fields);
    else
        netd->setup.hooks->refused(netd->setup.context, &refusal);
}

static void on_sealed(struct netd_client *netd, struct nv_reader *fields)
{
    (void)fields;
    log_file_sync(netd->log);
}

static void on_gate_ack(struct netd_client *netd, struct nv_reader *fields)
{
    gate_acks_complete(&netd->gate, (uint32_t)nv_number(fields, "ack", UINT32_MAX));
}

static void on_gate_draining(struct netd_client *netd, struct nv_reader *fields)
{
    (void)fields;
    netd->setup.hooks->gate_draining(netd->setup.context);
}

static void on_gate_lost(struct netd_client *netd, struct nv_reader *fields)
{
    gate_process_lost(netd, nv_text(fields, "text"));
}

static void on_secret_due(struct netd_client *netd, struct nv_reader *fields)
{
    uint32_t request = (uint32_t)nv_number(fields, "id", UINT32_MAX);

    /* Only a gate that was taken over asks for what has no source. It is replaced. */
    if (netd->gate.is_attached && result_failed(netd->setup.hooks->secret_due(
                                      netd->setup.context, nv_text(fields, "name"), request)))
        child_signal(&netd->gate.child, SIGKILL);
}

static void on_secret_misused(struct netd_client *netd, struct nv_reader *fields)
{
    struct buffer answer = netd_message_begin(NETD_MISUSE_HANDLED);

    netd->setup.hooks->secret_misused(netd->setup.context, nv_text(fields, "name"),
                                      nv_flag(fields, "must_kill") ? MISUSE_KILL : MISUSE_REVOKE);
    nv_add_number(&answer, "id", nv_number(fields, "id", UINT32_MAX));
    netd_send(netd, &answer, -1);
}

static void on_guest(struct netd_client *netd, struct nv_reader *fields)
{
    struct guest_notice notice;

    nv_copy(fields, "notice", &notice, sizeof notice);
    if (!guest_notice_is_valid(&notice))
        nv_fail(fields);
    else if (netd->guest_handler)
        netd->guest_handler(&notice, netd->guest_context);
}

struct result netd_notice_handle(struct netd_client *netd, struct span notice)
{
    static void (*const handlers[NETD_NOTICE_LIMIT])(struct netd_client *, struct nv_reader *) = {
        [NETD_FAILED] = on_failed,
        [NETD_DATA_LOST] = on_data_lost,
        [NETD_MESSAGE] = on_message,
        [NETD_TLS_ADVICE] = on_tls_advice,
        [NETD_REFUSAL] = on_refusal,
        [NETD_SEALED] = on_sealed,
        [NETD_GATE_ACK] = on_gate_ack,
        [NETD_GATE_DRAINING] = on_gate_draining,
        [NETD_GATE_LOST] = on_gate_lost,
        [NETD_SECRET_DUE] = on_secret_due,
        [NETD_SECRET_MISUSED] = on_secret_misused,
        [NETD_GUEST] = on_guest,
    };
    uint8_t type = netd_message_type(notice);
    struct nv_reader fields = netd_message_fields(notice);

    if (type >= COUNT_OF(handlers) || !handlers[type] || fields.failed)
        return RESULT_FAILED;
    handlers[type](netd, &fields);
    return result_from(!fields.failed);
}
