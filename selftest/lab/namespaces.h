/* The walls of the lab: a "host", where this process and keyweir run, and an "internet", joined by
 * a veth pair. Both are new, so neither has a way to a real network. */
#pragma once

#include "base/error.h"

struct namespaces {
    int host;
    int internet;
    bool lacks_ipv6;
};

/* For good: this process and all that it starts stay inside. */
MUST_USE struct result namespaces_seal(struct namespaces *namespaces, struct error *err);

/* A socket that belongs to `namespace`, or -1. errno tells the cause. */
int namespaces_socket(const struct namespaces *namespaces, int namespace, int family, int type,
                      int protocol);
