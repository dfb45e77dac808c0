/* A connection through a company's proxy, by CONNECT. */
#pragma once

#include "netd/upstream/connector.h"

/* Set the fields down to `context`, and zero the rest. */
struct tunnel {
    struct event_base *loop;
    struct names *names;
    const struct upstream_proxy *proxy;
    /* Called once for each start, perhaps before that returns. `socket` is -1 if `fault` is set.
     * With `may_retry`, the proxy works and might reach another of the host's addresses. */
    void (*done)(int socket, const char *fault, bool may_retry, void *context);
    void *context;

    struct buffer request;
    struct buffer reply;
    struct name_request lookup;
    struct connector connector;
    struct event *readable;
};

/* `host` is a name or an address. */
void tunnel_start(struct tunnel *tunnel, const char *host, uint16_t port);
void tunnel_stop(struct tunnel *tunnel);
