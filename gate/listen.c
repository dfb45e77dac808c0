/* Accepts the connections that the packet filter redirects to the gate, and gives each a role. */
#include <sys/socket.h>

#include "base/accept.h"
#include "gate/gate.h"
#include "tls-mitm/http/session.h"

enum {
    ACCEPTS_PER_TURN = 32,
};

struct destination gate_destination(const struct gate *gate, struct endpoint endpoint, int protocol)
{
    const struct stand_in *stand_in = stand_in_by_address(&gate->stand_ins, endpoint.address);
    struct destination destination = {.port = endpoint.port, .udp = protocol == IPPROTO_UDP};

    if (stand_in)
        span_to_string(span_of(stand_in->name), destination.name, sizeof destination.name);
    else
        destination.address = endpoint.address;
    return destination;
}

static void reset_and_close(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    close(socket);
}

/* The local address of a transparent socket is the one that the sandbox dialled. A sidecar's
 * connections are redirected by NAT instead, so connection tracking has that address. */
static bool find_original_destination(const struct gate *gate, int socket, struct endpoint *dialed)
{
    union socket_address local;

    if (getsockname(socket, &local.any, &(socklen_t){sizeof local}) < 0 ||
        !endpoint_from_socket(&local.any, dialed))
        return false;
    if (!gate->shares_namespace)
        return true;
    return getsockopt(socket, address_is_ipv4(dialed->address) ? IPPROTO_IP : IPPROTO_IPV6,
                      SO_ORIGINAL_DST, &local, &(socklen_t){sizeof local}) == 0 &&
           endpoint_from_socket(&local.any, dialed);
}

static void start_first_role(struct connection *connection)
{
    if (connection->decision.protocol == PROTOCOL_TLS)
        tls_hello_start(connection);
    else if (connection->decision.protocol == PROTOCOL_HTTP)
        session_start(connection);
    else
        relay_start(connection, 0);
}

static void admit(struct gate *gate, int socket)
{
    struct endpoint dialed;

    if (!find_original_destination(gate, socket, &dialed)) {
        reset_and_close(socket);
        return;
    }
    if (dialed.port == PORT_DNS) {
        resolver_serve_stream(gate->resolver, socket);
        return;
    }

    struct destination destination = gate_destination(gate, dialed, IPPROTO_TCP);
    struct connection *connection = connection_admit(&gate->proxy, &destination);

    if (!connection)
        reset_and_close(socket);
    else if (result_failed(wire_open(&connection->wire, gate->proxy.loop, socket,
                                     connection_advance, connection)))
        connection_deny(connection, NULL, reason_of(REASON_GATE_NO_MEMORY));
    else
        start_first_role(connection);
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
    pool_tick(&gate->origin_pool);
}

struct result gate_listen(struct gate *gate)
{
    struct proxy *proxy = &gate->proxy;

    proxy->pool = &gate->origin_pool;
    gate->resolver = resolver_new(&(struct resolver_setup){.loop = proxy->loop,
                                                           .uplink = &proxy->uplink,
                                                           .policy = &proxy->policy,
                                                           .stand_ins = &gate->stand_ins,
                                                           .udp = GATE_FD_DNS});
    gate->accepting =
        event_new(proxy->loop, GATE_FD_TCP, EV_READ | EV_PERSIST, on_connection, gate);
    gate->datagrams =
        event_new(proxy->loop, GATE_FD_UDP, EV_READ | EV_PERSIST, udp_on_readable, gate);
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
