/* The sandbox's resolver. The policy decides before anything is asked of netd. */
#pragma once

#include "ipc/stand_ins.h"
#include "ipc/uplink.h"

/* All of it outlives the resolver. */
struct resolver_setup {
    struct event_base *loop;
    struct uplink *uplink;
    struct policy *const *policy; /* the one in force, which a reload replaces */
    const struct stand_ins *stand_ins;
    int udp; /* GATE_FD_DNS */
};

struct resolver;

/* Starts to answer datagrams. NULL without memory. */
struct resolver *resolver_new(const struct resolver_setup *setup);

/* Takes over a non-blocking TCP connection that the sandbox made to port 53. */
void resolver_serve_stream(struct resolver *resolver, int socket);

void resolver_free(struct resolver *resolver);
