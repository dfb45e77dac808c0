/* Handles the messages from netd: answers to the gate's requests, and changes to its setup. */
#include "gate/gate.h"
#include "tls-mitm/tls/leaves.h"

/* No pooled connection to an origin survives a new policy or a revocation. */
static void review_open_connections(struct gate *gate)
{
    connections_review(&gate->proxy);
    pool_close_parked(&gate->origin_pool);
}

static struct result apply_setup(struct gate *gate, const struct message *message)
{
    gate->proxy.next_number = message->setup.first_conn;
    memcpy(gate->stand_ins.ranges, message->setup.stand_ins, sizeof gate->stand_ins.ranges);
    span_to_string(span_of(message->setup.search_list), gate->proxy.search_list,
                   sizeof gate->proxy.search_list);
    gate->proxy.leaves = leaves_new(message->setup.authority);
    return result_from(gate->proxy.leaves);
}

static struct result update_lease(struct gate *gate, const struct message *message)
{
    struct error err;

    if (result_failed(leases_update(&gate->proxy.leases, message, &err))) {
        error_report(&err);
        return RESULT_FAILED;
    }
    placeholder_index_free(&gate->proxy.placeholder_index);
    if (message->lease.revoked || message->lease.loans.len)
        review_open_connections(gate);
    return RESULT_OK;
}

static struct result apply_policy(struct gate *gate, const struct message *message)
{
    OWNED(policy_free) struct policy *previous = gate->proxy.policy;
    struct cursor in = cursor_over(message->policy);
    struct error err;

    if (result_failed(policy_decode(&in, &gate->proxy.policy, &err))) {
        previous = NULL;
        return RESULT_FAILED;
    }
    review_open_connections(gate);
    return previous ? RESULT_OK : gate_listen(gate);
}

static struct result apply_change(struct gate *gate, const struct message *message)
{
    switch (message->type) {
    case MESSAGE_SETUP:
        return apply_setup(gate, message);
    case MESSAGE_LEASE:
        return update_lease(gate, message);
    case MESSAGE_STAND_IN:
        return result_from(
            stand_ins_put(&gate->stand_ins, message->stand_in.index, message->stand_in.name));
    case MESSAGE_POLICY:
        return apply_policy(gate, message);
    default:
        return RESULT_FAILED;
    }
}

static struct result on_message(const struct message *message, int socket, void *context)
{
    struct gate *gate = context;
    struct uplink *uplink = &gate->proxy.uplink;

    if (message->type == MESSAGE_RESOLVED || message->type == MESSAGE_DIALED ||
        message->type == MESSAGE_DATAGRAM || message->type == MESSAGE_REFRESHED ||
        message->type == MESSAGE_DONE) {
        uplink_deliver(uplink, message, socket);
        return RESULT_OK;
    }
    fd_close(&socket);
    if (message->type == MESSAGE_STOP)
        return gate_stop(gate, message->id, message->waits_for_uploads);
    TRY(apply_change(gate, message));
    if (message->id)
        channel_send(uplink->channel, &(struct message){.type = MESSAGE_DONE, .id = message->id});
    return RESULT_OK;
}

static void on_caught_up(void *context)
{
    connections_resume(&((struct gate *)context)->proxy);
}

static void on_ended(const char *why, void *context)
{
    (void)why;
    event_base_loopbreak(((struct gate *)context)->proxy.loop);
}

const struct channel_handlers gate_channel_handlers = {
    .message = on_message, .caught_up = on_caught_up, .ended = on_ended};
