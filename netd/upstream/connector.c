#include "netd/upstream/connector.h"

#include <errno.h>
#include <netinet/tcp.h>

#include "base/owning_event.h"
#include "netd/upstream/outbound.h"

enum {
    NEXT_TRY_AFTER_US = 400 * 1000,
    TRY_TIMEOUT_S = 15,
    KEEPALIVE_AFTER_S = 60,
};

void connector_stop(struct connector *connector)
{
    for (size_t i = 0; i < connector->started; i++)
        close_event(&connector->tries[i]);
    if (connector->timer)
        event_free(MOVE(connector->timer));
    connector->started = 0;
}

static int connect_to(int fd, struct address address, uint16_t port)
{
    union socket_address target;
    socklen_t len =
        endpoint_to_socket((struct endpoint){.address = address, .port = port}, &target);

    return connect(fd, &target.any, len) == 0 ? 0 : errno;
}

static void on_try_ended(evutil_socket_t fd, short what, void *context)
{
    struct connector *connector = context;
    size_t index = 0;

    while (!connector->tries[index] || event_get_fd(connector->tries[index]) != fd)
        index++;

    struct address address = connector->addresses[index];
    /* The second connect() tells the outcome. It also makes the kernel count the socket as
     * connected for good, so that nobody can dial with it again after a reset. */
    int cause = what & EV_TIMEOUT ? ETIMEDOUT : connect_to(fd, address, connector->port);

    event_free(MOVE(connector->tries[index]));
    if (cause == 0) {
        connector_stop(connector);
        connector->done(fd, address, 0, connector->context);
        return;
    }
    close(fd);
    connector->cause = connector->cause ? connector->cause : cause;
    event_active(connector->timer, EV_TIMEOUT, 0);
}

static int start_try(struct connector *connector, size_t index)
{
    struct address address = connector->addresses[index];
    AUTO_CLOSE int fd = outbound_socket(address_is_ipv4(address) ? AF_INET : AF_INET6, SOCK_STREAM);

    if (fd < 0)
        return errno;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* Else a NAT on the way forgets the connection while a model thinks. */
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_AFTER_S}, sizeof(int));

    int cause = connect_to(fd, address, connector->port);

    if (cause != EINPROGRESS)
        return cause ? cause : EPROTO;
    connector->tries[index] = event_new(connector->loop, fd, EV_WRITE, on_try_ended, connector);
    if (!connector->tries[index])
        return ENOMEM;
    if (event_add(connector->tries[index], &(struct timeval){.tv_sec = TRY_TIMEOUT_S}) < 0) {
        event_free(MOVE(connector->tries[index]));
        return ENOMEM;
    }
    fd_move(&fd);
    return 0;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct connector *connector = context;

    (void)fd, (void)what;
    while (connector->started < connector->count) {
        size_t index = connector->started++;
        bool allowed = !connector->may_try ||
                       connector->may_try(connector->addresses[index], connector->context);
        int cause = allowed ? start_try(connector, index) : ECANCELED;

        if (cause == 0) {
            evtimer_add(connector->timer, &(struct timeval){.tv_usec = NEXT_TRY_AFTER_US});
            return;
        }
        connector->cause = connector->cause ? connector->cause : cause;
    }
    for (size_t i = 0; i < connector->started; i++)
        if (connector->tries[i])
            return;
    connector_stop(connector);
    connector->done(-1, connector->addresses[0], connector->cause ? connector->cause : EHOSTUNREACH,
                    connector->context);
}

bool connector_start(struct connector *connector)
{
    connector->cause = 0;
    connector->timer = evtimer_new(connector->loop, on_timer, connector);
    if (connector->timer)
        event_active(connector->timer, EV_TIMEOUT, 0);
    return connector->timer;
}

void addresses_interleave(struct address *addresses, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t found = i;

        while (found < count && address_is_ipv4(addresses[found]) != (i % 2 == 0))
            found++;
        if (found == count)
            continue;

        struct address moved = addresses[found];

        memmove(addresses + i + 1, addresses + i, (found - i) * sizeof moved);
        addresses[i] = moved;
    }
}
