/* Connects to whichever address a local server listens on. */
#include "base/local_server.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "base/cleanup.h"
#include "base/result.h"

enum {
    REFUSAL_WAIT_MS = 20
};

int local_server_connect(struct address own, uint16_t port)
{
    const struct address addresses[] = {
        address_from_ipv4(&(uint32_t){htonl(INADDR_LOOPBACK)}), {{[15] = 1}}, own};

    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        union socket_address server;
        socklen_t len =
            endpoint_to_socket((struct endpoint){.address = addresses[i], .port = port}, &server);
        AUTO_CLOSE int fd =
            socket(server.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        struct pollfd outcome = {.fd = fd, .events = POLLOUT};

        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        /* Within one machine a refusal comes at once. No answer means a server whose backlog is
         * full. */
        if ((connect(fd, &server.any, len) == 0 || errno == EINPROGRESS) &&
            poll(&outcome, 1, REFUSAL_WAIT_MS) >= 0 && !(outcome.revents & POLLERR))
            return fd_move(&fd);
    }
    return -1;
}
