/* Passes descriptors as SCM_RIGHTS control messages. */
#include "base/handover.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/cleanup.h"

union rights_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(HANDOVER_FDS_MAX * sizeof(int))];
};

ssize_t send_with(int socket, struct span bytes, const struct descriptors *with)
{
    size_t size = with->count * sizeof(int);
    union rights_message control = {
        .header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {
        .msg_iov = &(struct iovec){.iov_base = (void *)bytes.data, .iov_len = bytes.len},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = size ? CMSG_SPACE(size) : 0};

    memcpy(control.bytes + CMSG_LEN(0), with->fds, size);
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

ssize_t receive_with(int socket, void *bytes, size_t size, struct descriptors *with)
{
    union rights_message control;
    struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = bytes, .iov_len = size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen =
                                 CMSG_LEN((HANDOVER_FDS_MAX - with->count) * sizeof(int))};
    ssize_t len = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

    if (len >= 0 && CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS) {
        size_t received = control.header.cmsg_len - CMSG_LEN(0);

        memcpy(with->fds + with->count, control.bytes + CMSG_LEN(0), received);
        with->count += received / sizeof(int);
    }
    return len;
}

void descriptors_close(struct descriptors *descriptors)
{
    while (descriptors->count)
        fd_close(&descriptors->fds[--descriptors->count]);
}
