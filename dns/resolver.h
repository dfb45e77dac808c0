/* The sandbox's DNS resolver. The policy decides each query before netd is asked to resolve it. */
#pragma once

#include "ipc/stand_ins.h"
#include "ipc/uplink.h"

/* Everything here must outlive the resolver. */
struct resolver_setup {
    struct event_base *loop;
    struct uplink *uplink;
    struct policy *const *policy; /* the current policy, which a reload replaces */
    const struct stand_ins *stand_ins;
    int udp; /* GATE_FD_DNS */
};

struct resolver;

/* Starts answering queries over UDP. Returns NULL if memory runs out. */
struct resolver *resolver_new(const struct resolver_setup *setup);

/* Takes over a non-blocking TCP connection that the sandbox made to port 53. */
void resolver_serve_stream(struct resolver *resolver, int socket);

void resolver_free(struct resolver *resolver);
