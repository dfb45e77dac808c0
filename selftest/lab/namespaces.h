/* The lab's two network namespaces, joined by a veth pair: a "host", where this process and keyweir
 * run, and an "internet". Both are new, so neither can reach a real network. */
#pragma once

#include "base/error.h"

struct lab_namespaces {
    int host;
    int internet;
    bool lacks_ipv6;
};

/* This process, and every process that it starts, stays inside from now on. */
MUST_USE struct result namespaces_seal(struct lab_namespaces *namespaces, struct error *err);

/* Returns a socket in `namespace`, or -1 with errno set. */
int namespaces_socket(const struct lab_namespaces *namespaces, int namespace, int family, int type,
                      int protocol);
