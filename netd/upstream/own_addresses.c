#include "netd/upstream/own_addresses.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>

#include "base/clock.h"

static struct result watch(struct own_addresses *own, struct error *err)
{
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                 .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);

    if (fd < 0 || bind(fd, (struct sockaddr *)&groups, sizeof groups) < 0)
        return error_errno(err, "cannot watch the host's addresses");
    own->changes = fd_move(&fd);
    own->is_watching = true;
    return RESULT_OK;
}

struct result own_addresses_update(struct own_addresses *own, bool is_for_dial, struct error *err)
{
    struct ifaddrs *devices;
    struct endpoint endpoint;

    if (!own->is_watching)
        TRY(watch(own, err));
    if (!is_for_dial && own->is_current && own->checked_ms == clock_ms())
        return RESULT_OK;
    own->checked_ms = clock_ms();
    while (recv(own->changes, &(char){0}, 1, 0) >= 0 || errno == ENOBUFS)
        own->is_current = false;
    if (own->is_current)
        return RESULT_OK;
    if (getifaddrs(&devices) < 0)
        return error_errno(err, "cannot list the host's addresses");
    buffer_free(&own->bytes);
    for (const struct ifaddrs *device = devices; device; device = device->ifa_next)
        if (device->ifa_addr && endpoint_from_socket(device->ifa_addr, &endpoint))
            buffer_add(&own->bytes, span_bytes(&endpoint.address, sizeof endpoint.address));
    freeifaddrs(devices);
    own->list = (const struct address *)own->bytes.data;
    own->count = own->bytes.len / sizeof *own->list;
    own->is_current = !own->bytes.failed;
    return own->is_current ? RESULT_OK : error_no_memory(err);
}

void own_addresses_free(struct own_addresses *own)
{
    if (own->is_watching)
        close(own->changes);
    buffer_free(&own->bytes);
    *own = (struct own_addresses){0};
}
