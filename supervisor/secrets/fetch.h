/* One HTTPS request of keyweir's own, by the host's resolver, proxy and roots. */
#pragma once

#include "netd/upstream/names.h"
#include "vault/sources/capture.h"
#include "vault/sources/token.h"

/* What all requests share. */
struct fetch_client {
    struct event_base *loop;
    const struct host_config *config;
    struct names *resolver;
    int roots; /* a file of certificates in PEM */
};

/* Set the fields down to `context`, fill `request`, and zero the rest. */
struct fetch {
    const struct fetch_client *client;
    unsigned timeout_s;
    /* Perhaps before fetch_start() returns. With status 0, `body` says what went wrong. */
    void (*done)(unsigned status, struct span body, void *context);
    void *context;

    struct token_request request;
    struct destination first_hop;
    bool uses_proxy;
    struct name_request lookup;
    struct capture helper;
};

void fetch_start(struct fetch *fetch);
void fetch_stop(struct fetch *fetch);
