/* Passes one descriptor, or only a sign to go on, to a process that waits for it. */
#include "base/cleanup.h"
#include "base/handover.h"

struct result handover_send(int socket, int fd)
{
    return result_from(
        send_with(socket, SPAN("\0"), &(struct descriptors){.fds = {fd}, .count = fd >= 0}) == 1);
}

struct result handover_wait(int socket, int *fd)
{
    CLEANUP(descriptors_close) struct descriptors with = {0};

    if (receive_with(socket, &(char){0}, 1, &with) != 1 || (fd && with.count == 0))
        return RESULT_FAILED;
    if (fd)
        *fd = fd_move(&with.fds[0]);
    return RESULT_OK;
}
