/* All that a gate may ask of netd. It may have been taken over, so each handler checks again. */
#include "audit/tls_advice.h"
#include "netd/broker.h"
#include "policy/binding.h"

static void report_cut_upload(struct broker *broker, const struct audit_event *event)
{
    struct error why;

    error_set(&why, "%s:%u did not take the last of what the sandbox had sent before it ended",
              event->host ? event->host : address_text(event->ip).text, event->port);
    tell_supervisor_error(broker, NETD_DATA_LOST, &why);
}

/* The supervisor answers the gate's request `id`. */
static struct buffer begin_secret_notice(enum netd_notice type, const char *name, uint32_t id)
{
    struct buffer notice = netd_message_begin(type);

    nv_add_text(&notice, "name", name);
    nv_add_number(&notice, "id", id);
    return notice;
}

/* Carries out `on_misuse` at once, so that no later request can use the secret. The supervisor then
 * makes it last, and only then does the sandbox get its refusal. Returns whether it applied. */
static bool punish_misuse(struct broker *broker, const struct audit_event *event, uint32_t id)
{
    bool is_misuse = event->finding == FINDING_SECRET_MISUSE && event->secret_count;
    const struct binding *binding =
        is_misuse ? policy_binding(broker->policy, event->secrets[0]) : NULL;
    struct lease *lease = binding ? leases_find(&broker->leases, binding->name) : NULL;
    struct message revocation;

    if (!lease || binding->on_misuse < MISUSE_REVOKE)
        return false;
    lease->revoked = true;
    if (lease_message(lease, 0, &revocation))
        gate_send(broker, &revocation);
    broker->is_cut_off |= binding->on_misuse == MISUSE_KILL;

    struct buffer notice = begin_secret_notice(NETD_SECRET_MISUSED, lease->name, id);

    nv_add_number(&notice, "must_kill", binding->on_misuse == MISUSE_KILL);
    tell_supervisor(broker, &notice);
    return true;
}

static struct result take_record(struct broker *broker, const struct message *message)
{
    const struct audit_event *event = &message->record;
    bool is_denial = event->has_verdict && event->verdict == VERDICT_DENY;

    /* What was dialled, and what the run is, only netd can say. */
    if (event->kind != EVENT_DNS && event->kind != EVENT_CLOSE && event->kind != EVENT_HTTP &&
        event->kind != EVENT_SECRET && event->kind != EVENT_FINDING && event->kind != EVENT_LLM &&
        !(event->kind == EVENT_CONNECT && is_denial))
        return RESULT_FAILED;
    if (event->conn > broker->last_conn)
        broker->last_conn = event->conn;
    audit_add(broker->log, event);
    /* The gate has answered it by itself, so there is only the finding to make. */
    if (event->kind == EVENT_DNS)
        secret_stops_name(broker, event->host);
    if (broker->is_gate_stopping && event->finding == FINDING_UPLOAD_CUT)
        report_cut_upload(broker, event);
    if (!punish_misuse(broker, event, message->id) && message->id)
        gate_send_once_logged(broker, &(struct message){.type = MESSAGE_DONE, .id = message->id});
    return RESULT_OK;
}

/* At once, since the client's own error does not mention keyweir. */
static struct result take_tls_advice(struct broker *broker, const struct message *message)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    tls_advice_describe(&text, broker->policy, &message->tls_advice);
    if (text.failed)
        return RESULT_OK;

    struct buffer notice = netd_message_begin(NETD_TLS_ADVICE);

    nv_add_text(&notice, "text", buffer_text(&text));
    tell_supervisor(broker, &notice);
    return RESULT_OK;
}

static struct result take_refresh(struct broker *broker, const struct message *message)
{
    const struct lease *lease = leases_find(&broker->leases, message->refresh);

    if (!lease)
        return RESULT_FAILED;

    struct buffer notice = begin_secret_notice(NETD_SECRET_DUE, lease->name, message->id);

    tell_supervisor(broker, &notice);
    return RESULT_OK;
}

static struct result take_done(struct broker *broker, const struct message *message)
{
    struct buffer notice = netd_message_begin(NETD_GATE_ACK);

    nv_add_number(&notice, "ack", message->id);
    tell_supervisor(broker, &notice);
    return RESULT_OK;
}

static struct result take_draining(struct broker *broker, const struct message *message)
{
    struct buffer notice = netd_message_begin(NETD_GATE_DRAINING);

    (void)message;
    tell_supervisor(broker, &notice);
    return RESULT_OK;
}

struct result gate_request_handle(struct broker *broker, const struct message *message)
{
    static struct result (*const handlers[])(struct broker *, const struct message *) = {
        [MESSAGE_RESOLVE] = lookup_handle,       [MESSAGE_DIAL] = dial_handle,
        [MESSAGE_HANG_UP] = dial_handle_hang_up, [MESSAGE_DATAGRAM] = dial_handle_datagram,
        [MESSAGE_RECORD] = take_record,          [MESSAGE_REFRESH] = take_refresh,
        [MESSAGE_TLS_ADVICE] = take_tls_advice,  [MESSAGE_DONE] = take_done,
        [MESSAGE_DRAINING] = take_draining,
    };

    if (message->type >= COUNT_OF(handlers) || !handlers[message->type])
        return RESULT_FAILED;
    return handlers[message->type](broker, message);
}
