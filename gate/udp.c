/* Relays the sandbox's UDP. Each pair of endpoints counts as one connection. netd sends and
 * receives the datagrams, because a compromised gate could use a UDP socket to send to any
 * address. */
#include <sys/uio.h>

#include "base/datagram.h"
#include "gate/exposure.h"
#include "gate/gate.h"
#include "tls-mitm/transport/dial.h"

enum {
    DATAGRAMS_PER_TURN = 64,
    DATAGRAM_SIZE_MAX = 65507,
    UDP_HEADER_SIZE = 8,
    FLOW_TIMEOUT_MS = 60 * 1000,
};

struct udp_flow {
    struct flow_ends ends;
    struct gate *gate;
    struct connection *connection;
    struct waiter waiter;
    struct raw_exposure exposure;
};

static struct span key_of(const struct flow_ends *ends)
{
    return span_bytes(ends, sizeof *ends);
}

/* The checksum is left at zero. The kernel fills it in for IPv6, and IPv4 does not need one. */
static void reply(const struct udp_flow *flow, struct span payload)
{
    CLEANUP(buffer_free) struct buffer datagram = {0};
    struct endpoint client = {.address = flow->ends.client.address};
    const struct iovec for_netd[] = {
        {.iov_base = (void *)&flow->ends, .iov_len = sizeof flow->ends},
        {.iov_base = (void *)payload.data, .iov_len = payload.len}};

    if (flow->gate->shares_namespace) {
        sendmsg(GATE_FD_UDP, &(struct msghdr){.msg_iov = (struct iovec *)for_netd, .msg_iovlen = 2},
                0);
        return;
    }
    buffer_add_number(&datagram, flow->ends.server.port, 2);
    buffer_add_number(&datagram, flow->ends.client.port, 2);
    buffer_add_number(&datagram, UDP_HEADER_SIZE + payload.len, 2);
    buffer_add_number(&datagram, 0, 2);
    buffer_add(&datagram, payload);
    if (!datagram.failed)
        datagram_send(address_is_ipv4(client.address) ? GATE_FD_UDP_REPLY_4 : GATE_FD_UDP_REPLY_6,
                      flow->ends.server.address, client, buffer_span(&datagram));
}

static void on_answer(const struct message *answer, int socket, void *context)
{
    struct udp_flow *flow = context;
    struct connection *connection = flow->connection;

    fd_close(&socket);
    if (answer->type == MESSAGE_DATAGRAM) {
        connection->wire.bytes_out += answer->datagram.len;
        connection_set_timeout(connection, FLOW_TIMEOUT_MS);
        reply(flow, answer->datagram);
    } else if (answer->dialed.outcome == OUTCOME_OK) {
        connection->ip = answer->dialed.ip;
        connection->established = true;
    } else {
        connection_abort(connection, answer->dialed.reason);
    }
}

static void flow_advance(struct connection *connection)
{
    (void)connection;
}

static bool flow_is_delivering(const struct connection *connection)
{
    return !connection->established;
}

static void flow_release(struct connection *connection, struct reason reason)
{
    struct udp_flow *flow = connection->state;

    (void)reason;
    table_remove(&flow->gate->udp_flows, key_of(&flow->ends));
    dial_hang_up(&connection->proxy->uplink, &flow->waiter);
    raw_exposure_free(&flow->exposure);
    free(flow);
}

static struct udp_flow *flow_open(struct gate *gate, const struct flow_ends *ends)
{
    static const struct connection_role role = {
        .advance = flow_advance, .is_delivering = flow_is_delivering, .release = flow_release};
    struct destination destination = gate_destination(gate, ends->server, IPPROTO_UDP);
    struct connection *connection = connection_admit(&gate->proxy, &destination);

    if (!connection)
        return NULL;

    struct udp_flow *flow = malloc(sizeof *flow);

    if (flow) {
        *flow = (struct udp_flow){.ends = *ends,
                                  .gate = gate,
                                  .connection = connection,
                                  .waiter = {.answered = on_answer, .context = flow}};
        connection_set_role(connection, &role, flow);
    }
    if (flow && !result_failed(table_put(&gate->udp_flows, key_of(ends), flow)) &&
        !result_failed(uplink_ask(&gate->proxy.uplink, dial_request(connection), &flow->waiter)))
        return flow;
    connection_deny(connection, NULL, reason_of(REASON_GATE_NO_MEMORY));
    return NULL;
}

static void forward(struct udp_flow *flow, struct span payload)
{
    struct connection *connection = flow->connection;
    /* The header counts too, so that empty datagrams are not free. */
    struct limit_refusal refusal = budget_take_upload(
        &connection->budget, connection_spender(connection), UDP_HEADER_SIZE + payload.len);

    if (refusal.reason) {
        connection_deny(connection, refusal.rule, reason_of(refusal.reason));
        return;
    }
    if (!raw_exposure_lets_pass(&flow->exposure, connection, payload))
        return;
    connection->wire.bytes_in += payload.len;
    connection_set_timeout(connection, FLOW_TIMEOUT_MS);
    channel_send(
        connection->proxy->uplink.channel,
        &(struct message){.type = MESSAGE_DATAGRAM, .id = flow->waiter.id, .datagram = payload});
}

void udp_on_readable(evutil_socket_t fd, short what, void *context)
{
    static char bytes[DATAGRAM_SIZE_MAX];
    struct gate *gate = context;
    struct flow_ends ends;

    (void)what;
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        const struct iovec from_netd[] = {{.iov_base = &ends, .iov_len = sizeof ends},
                                          {.iov_base = bytes, .iov_len = sizeof bytes}};
        ssize_t len = gate->shares_namespace
                          ? readv(fd, from_netd, 2) - (ssize_t)sizeof ends
                          : datagram_receive(fd, bytes, sizeof bytes, &ends.client, &ends.server);

        if (len < 0)
            return;
        if (channel_is_congested(gate->proxy.uplink.channel) || ends.server.port == 0)
            continue;

        struct udp_flow *flow = table_get(&gate->udp_flows, key_of(&ends));

        if (flow || (flow = flow_open(gate, &ends)))
            forward(flow, span_bytes(bytes, (size_t)len));
    }
}
