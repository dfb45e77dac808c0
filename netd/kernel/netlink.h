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

/* errno tells the cause. */
bool netlink_open(int *fd, int protocol);

/* Starts a request, and returns its zeroed family header of `size` bytes. */
void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size);

/* errno tells the cause of the first message that the kernel refused. */
MUST_USE struct result netlink_send(int socket, struct span messages);

/* Puts the answer in the place of the question. */
MUST_USE struct result netlink_ask(int socket, union netlink_request *message);

/* For a request with NLM_F_DUMP. */
MUST_USE struct result netlink_list(int socket, const union netlink_request *request,
                                    mnl_cb_t visit, void *context);

/* The first of that type with at least `size` bytes, or NULL. */
const struct nlattr *netlink_find(struct span attributes, uint16_t type, size_t size);

/* What follows a message's family header of `size` bytes. */
static inline struct span netlink_attributes(const struct nlmsghdr *message, size_t size)
{
    return span_after(span_bytes(message, message->nlmsg_len), MNL_NLMSG_HDRLEN + MNL_ALIGN(size));
}

/* Empty for NULL. */
static inline struct span netlink_value(const struct nlattr *attribute)
{
    return attribute
               ? span_bytes(mnl_attr_get_payload(attribute), mnl_attr_get_payload_len(attribute))
               : SPAN("");
}

static inline struct span netlink_bytes(const union netlink_request *request)
{
    return span_bytes(request, request->header.nlmsg_len);
}
