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

/* With the kernel named as its receiver, a request has our rights, not just the socket maker's. */
static bool send_to_kernel(int socket, struct span messages)
{
    static const struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};

    return sendto(socket, messages.data, messages.len, 0, (const struct sockaddr *)&kernel,
                  sizeof kernel) > 0;
}

/* The kernel does the work inside send(), so its complaints are there when that returns. */
struct result netlink_send(int socket, struct span messages)
{
    union netlink_request reply;
    int cause = 0;

    if (!send_to_kernel(socket, messages))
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
    return result_from(send_to_kernel(socket, netlink_bytes(message)) &&
                       recv(socket, message, sizeof *message, MSG_DONTWAIT) > 0 &&
                       message->header.nlmsg_type != NLMSG_ERROR);
}

struct result netlink_list(int socket, const union netlink_request *request, mnl_cb_t visit,
                           void *context)
{
    char bytes[8 * NETLINK_REQUEST_MAX];
    int state = send_to_kernel(socket, netlink_bytes(request)) ? MNL_CB_OK : MNL_CB_ERROR;

    while (state == MNL_CB_OK) {
        ssize_t len = recv(socket, bytes, sizeof bytes, MSG_DONTWAIT);

        state = len > 0 ? mnl_cb_run(bytes, (size_t)len, 0, 0, visit, context) : MNL_CB_ERROR;
    }
    return result_from(state == MNL_CB_STOP);
}

const struct nlattr *netlink_find(struct span attributes, uint16_t type, size_t size)
{
    for (const struct nlattr *at = (const struct nlattr *)attributes.data;
         at && mnl_attr_ok(at, (int)(attributes.data + attributes.len - (const char *)at));
         at = mnl_attr_next(at))
        if (mnl_attr_get_type(at) == type && mnl_attr_get_payload_len(at) >= size)
            return at;
    return NULL;
}

bool netlink_open(int *fd, int protocol)
{
    static const int on = 1;
    static const int size = 4 << 20;

    *fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
    return *fd >= 0 && setsockopt(*fd, SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof on) == 0 &&
           setsockopt(*fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size) == 0 &&
           setsockopt(*fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0;
}
