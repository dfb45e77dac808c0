/* How the host reaches the network: its resolvers, and its proxy if it has one. */
#pragma once

#include "policy/rule.h"

enum {
    RESOLVERS_MAX = 8
};

struct upstream_proxy {
    const char *host; /* a canonical name or an address; NULL for no proxy */
    uint16_t port;
    const char *credentials; /* "user:password", decoded, or NULL */
    bool resolves_names;     /* only the proxy can; it is then given names */
};

struct upstream {
    struct endpoint dns[RESOLVERS_MAX]; /* none: the host's resolv.conf and hosts file */
    size_t dns_count;
    bool dns_lacks_short_names; /* names with one label still go to the host's resolver */
    struct upstream_proxy proxy;
    struct rules no_proxy;
};

/* A proxy is set, and `no_proxy` does not exempt this destination. */
static inline bool upstream_uses_proxy(const struct upstream *upstream,
                                       const struct destination *destination)
{
    return upstream->proxy.host && strcmp(destination->name, HOST_INTERNAL) != 0 &&
           !rules_find(&upstream->no_proxy, destination);
}

void upstream_encode(const struct upstream *upstream, struct buffer *out);
/* Its texts live in `arena`. Free `no_proxy` with rules_free(). */
MUST_USE struct result upstream_decode(struct span bytes, struct arena *arena,
                                       struct upstream *upstream);
