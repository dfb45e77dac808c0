#include "netd/kernel/netlink.h"

#include <errno.h>

void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size)
{
    memset(request, 0, sizeof *request);
    mnl_nlmsg_put_header(request);
    request->header.nlmsg_type = type;
    request->header.nlmsg_flags = NLM_F_REQUEST | flags;
    return mnl_nlmsg_put_extra_header(&request->header, size);
}

/* The kernel does the work inside send(), so its complaints are there when that returns. */
struct result netlink_send(int socket, struct span messages)
{
    union netlink_request reply;
    int cause = 0;

    if (send(socket, messages.data, messages.len, 0) < 0)
        return RESULT_FAILED;
    while (recv(socket, &reply, sizeof reply, MSG_DONTWAIT) > 0)
        if (reply.header.nlmsg_type == NLMSG_ERROR && cause == 0)
            cause = -((const struct nlmsgerr *)mnl_nlmsg_get_payload(&reply.header))->error;
    if (cause == 0 && errno == EAGAIN)
        return RESULT_OK;
    errno = cause ? cause : errno;
    return RESULT_FAILED;
}

struct result netlink_ask(int socket, union netlink_request *message)
{
    return result_from(send(socket, message, message->header.nlmsg_len, 0) > 0 &&
                       recv(socket, message, sizeof *message, MSG_DONTWAIT) > 0 &&
                       message->header.nlmsg_type != NLMSG_ERROR);
}
