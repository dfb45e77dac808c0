#include "base/handover.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union cargo {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

struct result handover_send(int socket, int fd)
{
    union cargo cargo = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = &cargo,
                             .msg_controllen = fd < 0 ? 0 : sizeof cargo};

    memcpy(cargo.bytes + CMSG_LEN(0), &fd, sizeof fd);
    return result_from(sendmsg(socket, &message, MSG_NOSIGNAL) == 1);
}

struct result handover_wait(int socket, int *fd)
{
    union cargo cargo;
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &cargo,
                             .msg_controllen = fd ? sizeof cargo : 0};

    if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != 1 ||
        (fd && message.msg_controllen == 0))
        return RESULT_FAILED;
    if (fd)
        memcpy(fd, cargo.bytes + CMSG_LEN(0), sizeof *fd);
    return RESULT_OK;
}
