/* A connection through a company's proxy: by CONNECT, or for one request in plain HTTP. */
#pragma once

#include "netd/upstream/connector.h"

enum tunnel_outcome {
    TUNNEL_FAILED,
    TUNNEL_OPEN,
    TUNNEL_UNREACHABLE, /* the proxy works, and might reach another of the host's addresses */
    TUNNEL_REFUSED,     /* the proxy does not allow CONNECT there */
};

/* Set the fields down to `context`, and zero the rest. */
struct tunnel {
    struct event_base *loop;
    struct names *names;
    const struct upstream_proxy *proxy;
    /* Called once for each start, perhaps before that returns. It gets `socket` if the tunnel is
     * open, and else `fault`. */
    void (*done)(enum tunnel_outcome outcome, int socket, struct reason fault, void *context);
    void *context;

    bool is_for_request;
    struct buffer request;
    struct buffer reply;
    struct name_request lookup;
    struct connector connector;
    struct event *readable;
};

/* `host` is a name or an address. */
void tunnel_start(struct tunnel *tunnel, const char *host, uint16_t port);
/* A method, a space and a path, which cannot make the proxy do more than fetch from one host. */
bool tunnel_can_carry(struct span request_line);
/* For such a line. The socket comes with the start of the request written: the URL, Host, the
 * proxy's credentials and "Connection: close". So whoever writes the rest never has the
 * credentials, and cannot name another host. */
void tunnel_start_request(struct tunnel *tunnel, const char *host, uint16_t port,
                          struct span request_line);
void tunnel_stop(struct tunnel *tunnel);
