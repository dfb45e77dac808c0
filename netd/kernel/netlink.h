/* Sends netlink requests and waits for the kernel's word on them. */
#pragma once

#include <libmnl/libmnl.h>

#include "base/result.h"
#include "base/span.h"

enum {
    NETLINK_REQUEST_MAX = 4096
};

union netlink_request {
    struct nlmsghdr header;
    char bytes[NETLINK_REQUEST_MAX];
};

/* Starts a request, and returns its zeroed family header of `size` bytes. */
void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size);

/* errno tells the cause of the first message that the kernel refused. */
MUST_USE struct result netlink_send(int socket, struct span messages);

/* Puts the answer in the place of the question. */
MUST_USE struct result netlink_ask(int socket, union netlink_request *message);

static inline struct span netlink_bytes(const union netlink_request *request)
{
    return span_bytes(request, request->header.nlmsg_len);
}
