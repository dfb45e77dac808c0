/* Takes the connections that the packet filter hands over. */
#include <sys/socket.h>

#include "base/accept.h"
#include "gate/gate.h"
#include "tls-mitm/http/session.h"

enum {
    ACCEPTS_PER_TURN = 32,
};

struct destination gate_destination(const struct gate *gate, struct endpoint endpoint, bool udp)
{
    const struct stand_in *stand_in = stand_in_by_address(&gate->stand_ins, endpoint.address);
    struct destination destination = {.port = endpoint.port, .udp = udp};

    if (stand_in)
        span_to_string(span_of(stand_in->name), destination.name, sizeof destination.name);
    else
        destination.address = endpoint.address;
    return destination;
}

static void refuse(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    close(socket);
}

/* A transparent socket has the address that the sandbox dialled as its own. */
static bool find_wanted(const struct gate *gate, int socket, struct endpoint *wanted)
{
    union socket_address local;

    if (getsockname(socket, &local.any, &(socklen_t){sizeof local}) < 0 ||
        !endpoint_from_socket(&local.any, wanted))
        return false;
    if (!gate->shares_namespace)
        return true;
    return getsockopt(socket, address_is_ipv4(wanted->address) ? IPPROTO_IP : IPPROTO_IPV6,
                      SO_ORIGINAL_DST, &local, &(socklen_t){sizeof local}) == 0 &&
           endpoint_from_socket(&local.any, wanted);
}

static void admit(struct gate *gate, int socket)
{
    struct endpoint wanted;

    if (!find_wanted(gate, socket, &wanted)) {
        refuse(socket);
        return;
    }
    if (wanted.port == PORT_DNS) {
        resolver_serve_stream(gate->resolver, socket);
        return;
    }

    struct destination destination = gate_destination(gate, wanted, false);
    struct connection *connection = connection_admit(&gate->proxy, &destination);

    if (!connection)
        refuse(socket);
    else if (result_failed(wire_open(&connection->wire, gate->proxy.loop, socket,
                                     connection_advance, connection)))
        connection_deny(connection, NULL, reason_of(REASON_GATE_NO_MEMORY));
    else if (connection->decision.protocol == PROTOCOL_TLS)
        opening_start(connection);
    else if (connection->decision.protocol == PROTOCOL_HTTP)
        session_start(connection);
    else
        relay_start(connection, 0);
}

static void on_connection(evutil_socket_t listener, short what, void *context)
{
    struct gate *gate = context;

    (void)listener, (void)what;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        /* While netd is behind, new connections wait in the listener's backlog. */
        if (channel_is_congested(gate->proxy.uplink.channel)) {
            accept_back_off(gate->accepting);
            return;
        }

        int socket = accept_from(gate->accepting, NULL);

        if (socket < 0)
            return;
        admit(gate, socket);
    }
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct gate *gate = context;

    (void)fd, (void)what;
    connections_tick(&gate->proxy);
}

struct result gate_listen(struct gate *gate)
{
    struct proxy *proxy = &gate->proxy;

    gate->resolver = resolver_new(&(struct resolver_setup){
        proxy->loop, &proxy->uplink, &proxy->policy, &gate->stand_ins, GATE_FD_DNS});
    gate->accepting =
        event_new(proxy->loop, GATE_FD_TCP, EV_READ | EV_PERSIST, on_connection, gate);
    gate->datagrams =
        event_new(proxy->loop, GATE_FD_UDP, EV_READ | EV_PERSIST, flows_on_readable, gate);
    gate->ticker = event_new(proxy->loop, -1, EV_PERSIST, on_tick, gate);
    return result_from(gate->resolver && gate->accepting && gate->datagrams && gate->ticker &&
                       event_add(gate->accepting, NULL) == 0 &&
                       event_add(gate->datagrams, NULL) == 0 &&
                       event_add(gate->ticker, &(struct timeval){.tv_sec = 1}) == 0);
}

void gate_stop_listening(struct gate *gate)
{
    if (!gate->resolver)
        return;
    resolver_free(MOVE(gate->resolver));
    event_del(gate->accepting);
    event_del(gate->datagrams);
    event_del(gate->ticker);
}
