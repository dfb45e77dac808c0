/* The inside of a policy. Only code that builds or compares policies needs it. */
#pragma once

#include "policy/binding.h"

enum {
    CONNECTIONS_DEFAULT = 1024,
    NAMES_DEFAULT = 1024,
    CONNECTIONS_MAX = 8192,
    NAMES_MAX = 1000000,
};

/* Which TLS is opened, besides what a secret, a rule about requests or a limit needs. */
enum tls_inspection {
    INSPECT_DEFAULT, /* as all, but the rules of OpenSandbox's API stay raw TCP */
    INSPECT_ALL,
    INSPECT_NEEDED,
};

struct policy {
    struct arena arena;
    struct rules block;
    struct rules allow;
    struct rules passthrough;
    struct rules bound_hosts; /* of every binding, so that a connection takes one lookup */
    struct binding *bindings;
    struct limits limits;
    bool observe;
    enum tls_inspection inspection;
    struct prefix stand_ins[2];
    struct prefix *public_ranges;
    size_t public_range_count;
    const char *as_written; /* see policy_as_written() */
};

/* NULL without memory. */
struct policy *policy_new(void);
/* Borrows the binding, which lies in the policy's arena. */
MUST_USE struct result policy_add_binding(struct policy *policy, struct binding *binding);

struct destination destination_named(const char *name, uint16_t port);

static inline struct decision decision_deny(const struct rule *rule, enum reason_code reason)
{
    return (struct decision){.verdict = VERDICT_DENY, .rule = rule, .reason = reason_of(reason)};
}

/* The decision on what no rule allows: a denial, unless the policy only observes. */
struct decision decision_unmatched(const struct policy *policy,
                                   const struct destination *destination, enum reason_code reason);
