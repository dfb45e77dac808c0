/* Compiles the parts of the packet filter. */
#pragma once

#include "netd/kernel/ruleset_parts.h"
#include "policy/policy.h"

enum listener {
    LISTENER_TCP,
    LISTENER_DNS,
    LISTENER_UDP,
    LISTENER_COUNT
};

struct ruleset_source {
    const struct policy *policy;
    const struct prefix *stand_in_ranges; /* by enum family */
    const uint16_t *redirects; /* in a namespace shared with the sandbox, each listener's port */
    uint64_t rate;             /* bytes a second in each direction, or 0 for no limit */
};

/* A ruleset_compiler (ruleset.h) whose context is a struct ruleset_source. */
MUST_USE struct result ruleset_compile(enum ruleset_part part, unsigned side, struct buffer *out,
                                       void *source);
