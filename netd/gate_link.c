/* netd's end of the channel to the gate. The supervisor starts each gate. */
#include "netd/broker.h"

enum {
    /* Connection numbers that a dead gate used and never told us of are skipped. */
    CONN_GAP = 100000
};

void gate_send(struct broker *broker, const struct message *message)
{
    if (broker->gate)
        channel_send(broker->gate, message);
}

void gate_send_once_logged(struct broker *broker, const struct message *message)
{
    if (broker->is_in_gate_batch ? !broker->is_cut_off : broker_flush(broker))
        gate_send(broker, message);
}

void gate_send_policy(struct broker *broker, uint32_t ack)
{
    gate_send(broker, &(struct message){.type = MESSAGE_POLICY,
                                        .id = ack,
                                        .policy = buffer_span(&broker->encoded_policy)});
}

void gate_detach(struct broker *broker)
{
    channel_free(MOVE(broker->gate));
    lookups_cancel_all(broker);
    dials_cancel_all(broker);
}

static struct result on_message(const struct message *message, int socket, void *context)
{
    struct broker *broker = context;

    fd_close(&socket);
    broker->is_in_gate_batch = true;
    return gate_request_handle(broker, message);
}

static void on_batch_done(void *context)
{
    struct broker *broker = context;

    broker->is_in_gate_batch = false;
    broker_flush(broker);
}

static void on_gate_gone(const char *why, void *context)
{
    struct broker *broker = context;
    struct buffer notice = netd_message_begin(NETD_GATE_LOST);

    gate_detach(broker);
    broker->last_conn += CONN_GAP;
    nv_add_text(&notice, "text", why);
    tell_supervisor(broker, &notice);
}

struct result gate_attach(struct broker *broker, int socket, struct message setup, uint32_t ack)
{
    static const struct channel_handlers handlers = {
        .message = on_message, .batch_done = on_batch_done, .ended = on_gate_gone};
    const struct stand_ins *stand_ins = &broker->stand_ins;
    struct message message;

    broker->gate = channel_new(broker->loop, socket, CHANNEL_TRUSTED_END, &handlers, broker);
    setup.setup.first_conn = broker->last_conn + 1;
    memcpy(setup.setup.stand_ins, stand_ins->ranges, sizeof setup.setup.stand_ins);
    gate_send(broker, &setup);
    for (const struct lease *lease = broker->leases.first; lease; lease = lease->next)
        for (size_t age = LEASE_VALUES_MAX; age--;)
            if (lease_message(lease, age, &message))
                gate_send(broker, &message);
    for (uint32_t i = 0; i < stand_ins->count; i++)
        gate_send(broker, &(struct message){
                              .type = MESSAGE_STAND_IN,
                              .stand_in = {.name = stand_ins->in_order[i]->name, .index = i}});
    gate_send_policy(broker, ack);
    return result_from(broker->gate);
}
