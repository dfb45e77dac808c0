#include "ipc/uplink.h"

static struct span key_of(const uint32_t *id)
{
    return span_bytes(id, sizeof *id);
}

struct result uplink_ask(struct uplink *uplink, struct message request, struct waiter *waiter)
{
    do {
        request.id = ++uplink->last_id;
        uplink->ids_repeat |= request.id == 0;
    } while (request.id == 0 ||
             (uplink->ids_repeat && table_get(&uplink->waiting, key_of(&request.id))));

    TRY(table_put(&uplink->waiting, key_of(&request.id), waiter));
    waiter->id = request.id;
    channel_send(uplink->channel, &request);
    return RESULT_OK;
}

void uplink_forget(struct uplink *uplink, struct waiter *waiter)
{
    if (waiter->id)
        table_remove(&uplink->waiting, key_of(&waiter->id));
    waiter->id = 0;
}

void uplink_deliver(struct uplink *uplink, const struct message *answer, int socket)
{
    struct waiter *waiter = table_get(&uplink->waiting, key_of(&answer->id));

    if (waiter)
        waiter->answered(answer, socket, waiter->context);
    else
        fd_close(&socket);
}

void uplink_record(struct uplink *uplink, const struct audit_event *event)
{
    struct message message = {.type = MESSAGE_RECORD, .record = *event};

    /* Its connection is on record already, and waking netd would cost as much as the request. */
    if (event->kind == EVENT_HTTP && event->verdict != VERDICT_DENY)
        channel_send_unhurried(uplink->channel, &message);
    else
        channel_send(uplink->channel, &message);
}
