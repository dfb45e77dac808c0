/* All that a gate may ask of netd. It may have been taken over, so each handler checks again. */
#include "audit/tls_advice.h"
#include "supervisor/supervisor.h"

static void blame_cut_upload(struct supervisor *supervisor, const struct audit_event *event)
{
    struct error why;

    if (result_failed(error_set(
            &why, "%s:%u did not take the last of what the sandbox had sent before it ended",
            event->host ? event->host : address_text(event->ip).text, event->port)))
        supervisor_lose_data(supervisor, &why);
}

static struct result take_record(struct supervisor *supervisor, const struct message *message)
{
    const struct audit_event *event = &message->record;
    bool is_denial = event->has_verdict && event->verdict == VERDICT_DENY;

    /* What was dialled, and what the run is, only netd can say. */
    if (event->kind != EVENT_DNS && event->kind != EVENT_CLOSE && event->kind != EVENT_HTTP &&
        event->kind != EVENT_SECRET && event->kind != EVENT_FINDING && event->kind != EVENT_LLM &&
        !(event->kind == EVENT_CONNECT && is_denial))
        return RESULT_FAILED;
    if (event->conn > supervisor->gate.last_conn)
        supervisor->gate.last_conn = event->conn;
    audit_add(supervisor->log, event);
    /* The gate has answered it by itself, so there is only the finding to make. */
    if (event->kind == EVENT_DNS)
        secret_stops_name(supervisor, event->host);
    if (event->secret_count && event->finding == FINDING_SECRET_MISUSE)
        secret_store_misused(supervisor->secrets, event->secrets[0]);
    if (run_state_is_over(supervisor_state(supervisor)) && event->finding == FINDING_UPLOAD_CUT)
        blame_cut_upload(supervisor, event);
    if (message->id)
        gate_send_once_logged(supervisor, &(struct message){MESSAGE_DONE, message->id});
    return RESULT_OK;
}

/* At once, since the client's own error does not mention keyweir. */
static struct result take_tls_advice(struct supervisor *supervisor, const struct message *message)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    tls_advice_describe(&text, supervisor->spec->policy, &message->tls_advice);
    if (text.failed)
        return RESULT_OK;
    if (audit_keep_tls_advice(supervisor->log, buffer_text(&text)))
        console_notice(supervisor->console, buffer_text(&text));
    supervisor_advise_on_tls(supervisor, buffer_text(&text));
    return RESULT_OK;
}

static struct result take_refresh(struct supervisor *supervisor, const struct message *message)
{
    return secret_store_refresh(supervisor->secrets, message->refresh, message->id);
}

static struct result take_done(struct supervisor *supervisor, const struct message *message)
{
    gate_order_done(supervisor, message->id);
    return RESULT_OK;
}

struct result request_handle(struct supervisor *supervisor, const struct message *message)
{
    static struct result (*const handlers[])(struct supervisor *, const struct message *) = {
        [MESSAGE_RESOLVE] = lookup_handle,
        [MESSAGE_DIAL] = dial_handle,
        [MESSAGE_HANG_UP] = dial_handle_hang_up,
        [MESSAGE_DATAGRAM] = dial_handle_datagram,
        [MESSAGE_RECORD] = take_record,
        [MESSAGE_REFRESH] = take_refresh,
        [MESSAGE_TLS_ADVICE] = take_tls_advice,
        [MESSAGE_DONE] = take_done,
        [MESSAGE_DRAINING] = supervisor_handle_draining,
    };

    if (message->type >= COUNT_OF(handlers) || !handlers[message->type])
        return RESULT_FAILED;
    return handlers[message->type](supervisor, message);
}
