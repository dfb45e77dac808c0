/* Asks the kernel for the cookies of network namespaces. */
#include "base/netns.h"

#include <sys/socket.h>

#include "base/cleanup.h"

uint64_t netns_cookie_of_socket(int socket)
{
    uint64_t cookie = 0;

    getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

uint64_t netns_own_cookie(void)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    return netns_cookie_of_socket(fd);
}
