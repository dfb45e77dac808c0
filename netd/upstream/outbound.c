#include "netd/upstream/outbound.h"

#include <sys/socket.h>

#include "base/cleanup.h"

static uint32_t mark;

bool outbound_start_marking(uint32_t secret_mark)
{
    mark = secret_mark;

    AUTO_CLOSE int probe = outbound_socket(AF_INET, SOCK_DGRAM);

    return probe >= 0;
}

uint32_t outbound_mark(void)
{
    return mark;
}

int outbound_socket(int family, int type)
{
    AUTO_CLOSE int fd = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    return fd >= 0 && outbound_adopt(fd) ? fd_move(&fd) : -1;
}

bool outbound_adopt(int fd)
{
    return !mark || setsockopt(fd, SOL_SOCKET, SO_MARK, &mark, sizeof mark) == 0;
}
