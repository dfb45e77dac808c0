/* Forwarded ports. Each connection is a job, so it reaches a server on the guest's loopback too,
 * and the packet filter needs no hole. */
#include <errno.h>
#include <netinet/tcp.h>

#include "base/accept.h"
#include "base/owning_event.h"
#include "policy/files/document.h"
#include "supervisor/modes/run/guest.h"

struct published_port {
    struct guest *guest;
    const struct port_forward *port;
    struct event *event;
};

struct ports {
    struct published_port listeners[PORTS_MAX];
    size_t connection_count;
};

struct forwarded {
    struct guest_job job; /* first, so that on_ended() finds the rest */
    struct guest *guest;
};

/* At the limit, further connections wait in the kernel's backlog. */
void ports_accept(struct guest *guest)
{
    struct ports *ports = guest->ports;

    for (size_t i = 0; ports && i < supervisor_spec(guest->supervisor)->sandbox->machine.port_count;
         i++)
        if (ports->connection_count < JOB_CONNECTIONS_MAX)
            accept_watch(ports->listeners[i].event);
        else
            event_del(ports->listeners[i].event);
}

static void on_ended(struct guest_job *job, int status)
{
    AUTO_FREE struct forwarded *forwarded = (struct forwarded *)job;
    struct ports *ports = forwarded->guest->ports;

    (void)status;
    if (ports && ports->connection_count-- == JOB_CONNECTIONS_MAX)
        ports_accept(forwarded->guest);
}

static void on_connection(evutil_socket_t fd, short what, void *context)
{
    const struct published_port *listener = context;
    struct guest *guest = listener->guest;
    union socket_address address;
    AUTO_CLOSE int client = accept_from(listener->event, &address);
    AUTO_FREE struct forwarded *forwarded = malloc(sizeof *forwarded);
    struct endpoint peer;
    struct error ignored;

    (void)fd, (void)what;
    if (client < 0 || !forwarded || !endpoint_from_socket(&address.any, &peer))
        return;
    *forwarded = (struct forwarded){.job.ended = on_ended, .guest = guest};
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    netd_record(supervisor_netd(guest->supervisor),
                &(struct audit_event){.kind = EVENT_CONNECT,
                                      .has_verdict = true,
                                      .verdict = VERDICT_ALLOW,
                                      .rule = listener->port->text,
                                      .direction = "in",
                                      .ip = peer.address,
                                      .port = listener->port->guest_port,
                                      .proto = "tcp"});
    if (!supervisor_flush(guest->supervisor) ||
        result_failed(job_start(
            guest, &forwarded->job, &(struct job_start){.port = listener->port->guest_port},
            &(struct descriptors){.fds = {client, client}, .count = 2}, &ignored)))
        return;
    forwarded = NULL;
    if (++guest->ports->connection_count == JOB_CONNECTIONS_MAX)
        ports_accept(guest);
}

static struct result listen_on(struct published_port *listener, struct error *err)
{
    const struct port_forward *port = listener->port;
    union socket_address address;
    socklen_t len = endpoint_to_socket(port->host, &address);
    AUTO_CLOSE int fd =
        socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, len) < 0 || listen(fd, SOMAXCONN) < 0)
        return node_error(port->node, err,
                          "cannot listen on %s: %s; choose another port of the host's",
                          endpoint_text(port->host).text, strerror(errno));
    if (!(listener->event = event_new(supervisor_loop(listener->guest->supervisor), fd,
                                      EV_READ | EV_PERSIST, on_connection, listener)))
        return error_no_memory(err);
    fd_move(&fd);
    return RESULT_OK;
}

struct result ports_open(struct guest *guest, struct error *err)
{
    const struct machine_spec *machine = &supervisor_spec(guest->supervisor)->sandbox->machine;

    if (!(guest->ports = calloc(1, sizeof *guest->ports)))
        return error_no_memory(err);
    for (size_t i = 0; i < machine->port_count; i++) {
        guest->ports->listeners[i] =
            (struct published_port){.guest = guest, .port = &machine->ports[i]};
        TRY(listen_on(&guest->ports->listeners[i], err));
    }
    return RESULT_OK;
}

void ports_close(struct guest *guest)
{
    for (size_t i = 0; guest->ports && i < PORTS_MAX; i++)
        close_event(&guest->ports->listeners[i].event);
    free(MOVE(guest->ports));
}
