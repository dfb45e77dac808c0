/* Listens on the host, records each connection, and hands it to the mode. */
#include "supervisor/ports.h"

#include <errno.h>
#include <netinet/tcp.h>

#include "base/accept.h"
#include "base/owning_event.h"
#include "base/text.h"
#include "policy/files/document.h"
#include "supervisor/port_holder.h"
#include "supervisor/supervisor_private.h"

enum {
    PORT_TEXT_MAX = 80
};

struct published_port {
    struct ports *ports;
    struct event *listener; /* NULL if this slot is free */
    struct endpoint host;
    uint16_t guest_port;
    char text[PORT_TEXT_MAX]; /* as it was written; the log gives it as the rule */
};

struct ports {
    struct supervisor *supervisor;
    struct published_port slots[PORTS_MAX];
    LIST_HEAD(, port_connection) connections;
    size_t connection_count;
    bool is_serving;
    struct port_connection *probe; /* while it is open */
    int probes_end;                /* our end of it, or -1 */
};

/* At the limit, further connections wait in the kernel's backlog. */
static void watch_listeners(struct ports *ports)
{
    for (size_t i = 0; i < PORTS_MAX; i++) {
        struct event *listener = ports->slots[i].listener;

        if (listener && ports->is_serving && ports->connection_count < JOB_CONNECTIONS_MAX)
            accept_watch(listener);
        else if (listener)
            event_del(listener);
    }
}

void ports_serve(struct supervisor *supervisor)
{
    supervisor->ports->is_serving = true;
    watch_listeners(supervisor->ports);
}

/* `port` is NULL for the probe, which counts towards the limit too. Returns NULL on failure. */
static struct port_connection *forward(struct ports *ports, const struct published_port *port,
                                       int client, uint16_t guest_port)
{
    struct supervisor *supervisor = ports->supervisor;
    struct port_connection *connection =
        supervisor->mode->forward(supervisor->mode_state, client, guest_port);

    if (!connection)
        return NULL;
    connection->ports = ports;
    connection->port = port;
    LIST_INSERT_HEAD(&ports->connections, connection, link);
    if (++ports->connection_count == JOB_CONNECTIONS_MAX)
        watch_listeners(ports);
    return connection;
}

void port_connection_ended(struct port_connection *connection)
{
    if (connection == connection->ports->probe)
        connection->ports->probe = NULL;
    LIST_REMOVE(connection, link);
    if (connection->ports->connection_count-- == JOB_CONNECTIONS_MAX)
        watch_listeners(connection->ports);
}

static bool record_connection(const struct published_port *port, struct endpoint peer)
{
    struct supervisor *supervisor = port->ports->supervisor;

    netd_record(supervisor->netd, &(struct audit_event){.kind = EVENT_CONNECT,
                                                        .has_verdict = true,
                                                        .verdict = VERDICT_ALLOW,
                                                        .rule = port->text,
                                                        .direction = "in",
                                                        .ip = peer.address,
                                                        .port = port->guest_port,
                                                        .proto = "tcp"});
    return supervisor_flush(supervisor);
}

static void on_connection(evutil_socket_t fd, short what, void *context)
{
    const struct published_port *port = context;
    union socket_address address;
    AUTO_CLOSE int client = accept_from(port->listener, &address);
    struct endpoint peer;

    (void)fd, (void)what;
    if (client < 0 || !endpoint_from_socket(&address.any, &peer) || !record_connection(port, peer))
        return;
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    forward(port->ports, port, client, port->guest_port);
}

void ports_begin_probe(struct supervisor *supervisor, uint16_t guest_port)
{
    struct ports *ports = supervisor->ports;
    int ends[2];

    if (!ports || !ports->is_serving || ports->probes_end >= 0 ||
        ports->connection_count >= JOB_CONNECTIONS_MAX || supervisor->state != RUN_RUNNING ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    ports->probes_end = ends[0];
    ports->probe = forward(ports, NULL, ends[1], guest_port);
    close(ends[1]);
}

bool ports_end_probe(struct supervisor *supervisor)
{
    struct ports *ports = supervisor->ports;
    bool is_open = ports && ports->probe;

    if (is_open)
        ports->probe->cut(ports->probe);
    if (ports)
        fd_close(&ports->probes_end);
    return is_open;
}

static bool is_same_endpoint(struct endpoint a, struct endpoint b)
{
    return a.port == b.port && address_equal(a.address, b.address);
}

static struct result explain_refusal(const struct ports *ports, const struct port_forward *wanted,
                                     int cause, struct error *err)
{
    const struct supervisor *supervisor = ports->supervisor;
    CLEANUP(buffer_free) struct buffer why = {0};

    for (size_t i = 0; i < PORTS_MAX && !why.len; i++)
        if (ports->slots[i].listener && is_same_endpoint(ports->slots[i].host, wanted->host))
            buffer_printf(&why, "it already leads to this sandbox's port %u",
                          ports->slots[i].guest_port);
    /* Not while this sandbox runs, since its loop must not wait for another's. */
    if (!why.len && cause == EADDRINUSE && !supervisor->control)
        port_holder_describe(supervisor->spec, wanted->host, &why);
    if (!why.len)
        buffer_printf(&why, "%s; choose another port of the host's", strerror(cause));
    return node_error(wanted->node, err, "cannot listen on %s: %s",
                      endpoint_text(wanted->host).text, buffer_text(&why));
}

static struct result listen_on(struct ports *ports, const struct port_forward *wanted,
                               struct error *err)
{
    struct published_port *port = ports->slots;

    while (port->listener)
        if (++port == ports->slots + PORTS_MAX)
            return error_with_code(err, ERROR_TOO_MANY,
                                   "a sandbox has at most %d ports; remove one first", PORTS_MAX);

    union socket_address address;
    socklen_t len = endpoint_to_socket(wanted->host, &address);
    AUTO_CLOSE int fd =
        socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, len) < 0 || listen(fd, SOMAXCONN) < 0)
        return explain_refusal(ports, wanted, errno, err);
    *port =
        (struct published_port){.ports = ports,
                                .listener = event_new(ports->supervisor->loop, fd,
                                                      EV_READ | EV_PERSIST, on_connection, port),
                                .host = wanted->host,
                                .guest_port = wanted->guest_port};
    if (!port->listener)
        return error_no_memory(err);
    fd_move(&fd);
    snprintf(port->text, sizeof port->text, "%s", wanted->text);
    return RESULT_OK;
}

static struct result check_has_ports(const struct supervisor *supervisor, struct error *err)
{
    if (!supervisor->ports)
        return error_usage(err,
                           "only 'keyweir run' and 'keyweir wrap' forward ports; for '%s', ask the "
                           "runner that started it",
                           supervisor->spec->id);
    if (run_state_is_over(supervisor->state))
        return error_with_code(err, ERROR_SANDBOX_ENDED, "the sandbox '%s' has ended",
                               supervisor->spec->id);
    return RESULT_OK;
}

struct result ports_add(struct supervisor *supervisor, const char *text, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct spec *spec = supervisor->spec;
    const char *tenant = spec->launch->request.tenant;
    struct port_forward wanted;

    TRY(check_has_ports(supervisor, err));
    TRY(port_forward_parse(text, &arena, &wanted, err));
    if (tenant)
        TRY(tenant_check_port(host_config_tenant(spec->config, tenant), &wanted, err));
    TRY(listen_on(supervisor->ports, &wanted, err));
    watch_listeners(supervisor->ports);
    return RESULT_OK;
}

static void close_port(struct published_port *port, enum open_connections open)
{
    struct port_connection *next = LIST_FIRST(&port->ports->connections);

    close_event(&port->listener);
    for (struct port_connection *connection; (connection = next);) {
        next = LIST_NEXT(connection, link);
        if (connection->port != port)
            continue;
        connection->port = NULL;
        if (open == CONNECTIONS_CUT)
            connection->cut(connection);
    }
}

struct result ports_remove(struct supervisor *supervisor, const char *text,
                           enum open_connections open, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    bool is_only_host_port = !strchr(text, ':');
    struct port_forward named;
    bool was_found = false;

    TRY(check_has_ports(supervisor, err));
    TRY(port_forward_parse(text, &arena, &named, err));
    for (size_t i = 0; i < PORTS_MAX; i++) {
        struct published_port *port = &supervisor->ports->slots[i];
        bool is_named = is_only_host_port ? port->host.port == named.host.port
                                          : is_same_endpoint(port->host, named.host) &&
                                                port->guest_port == named.guest_port;

        if (port->listener && is_named) {
            close_port(port, open);
            was_found = true;
        }
    }
    return was_found ? RESULT_OK
                     : error_with_code(err, ERROR_NOT_FOUND,
                                       "'%s' is not forwarded; 'keyweir port %s' lists what is",
                                       text, supervisor->spec->id);
}

void ports_describe(const struct supervisor *supervisor, struct control_status *status,
                    struct arena *arena)
{
    struct control_port *described = arena_alloc(arena, PORTS_MAX * sizeof *described);

    for (size_t i = 0; described && supervisor->ports && i < PORTS_MAX; i++) {
        const struct published_port *port = &supervisor->ports->slots[i];

        if (port->listener)
            described[status->port_count++] = (struct control_port){
                .address = arena_printf(arena, "%s", address_text(port->host.address).text),
                .host_port = port->host.port,
                .guest_port = port->guest_port};
    }
    status->ports = described;
}

struct result ports_open(struct supervisor *supervisor, struct error *err)
{
    const struct machine_spec *machine = &supervisor->spec->sandbox->machine;

    if (!supervisor->mode->forward)
        return RESULT_OK;
    if (!(supervisor->ports = calloc(1, sizeof *supervisor->ports)))
        return error_no_memory(err);
    supervisor->ports->supervisor = supervisor;
    supervisor->ports->probes_end = -1;
    for (size_t i = 0; i < machine->port_count; i++)
        TRY(listen_on(supervisor->ports, &machine->ports[i], err));
    return RESULT_OK;
}

void ports_close(struct supervisor *supervisor)
{
    for (size_t i = 0; supervisor->ports && i < PORTS_MAX; i++)
        close_event(&supervisor->ports->slots[i].listener);
}

void ports_free(struct supervisor *supervisor)
{
    ports_close(supervisor);
    if (supervisor->ports)
        fd_close(&supervisor->ports->probes_end);
    free(MOVE(supervisor->ports));
}
