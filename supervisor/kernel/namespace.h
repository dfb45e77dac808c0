/* The gate's user and network namespace. It has no name and no way out, and lasts as long as one
 * of these descriptors. netd stays outside, and works on it through them. */
#pragma once

#include "base/error.h"

enum {
    GATE_PORT_DNS = 53,
    GATE_PORT_TCP = 1,
    GATE_PORT_UDP = 1,
};

enum namespace_fd {
    NAMESPACE_USER,
    NAMESPACE_NET,
    NAMESPACE_ROUTES, /* netlink */
    NAMESPACE_NFTABLES,
    NAMESPACE_NFLOG,
    NAMESPACE_TCP, /* these five are the gate's, as enum gate_fd describes them */
    NAMESPACE_DNS,
    NAMESPACE_UDP,
    NAMESPACE_UDP_REPLY_4,
    NAMESPACE_UDP_REPLY_6, /* -1 if the kernel has no IPv6 */
    NAMESPACE_TAP,         /* -1 unless asked for */
    NAMESPACE_FD_COUNT,
};

enum namespace_link {
    NAMESPACE_WITHOUT_TAP,
    NAMESPACE_WITH_TAP,
};

/* Must come before this process hides its memory, which its child would inherit. */
MUST_USE struct result namespace_create(enum namespace_link link, int fds[NAMESPACE_FD_COUNT],
                                        struct error *err);

/* The same for a user namespace alone, in which to confine a helper. */
MUST_USE struct result namespace_create_user(int *fd, struct error *err);

/* Adds to `err` which setting of this host forbids user namespaces, and how to change it. */
struct result namespace_explain_refusal(struct error *err);
