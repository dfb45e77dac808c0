/* What one sandbox's `network` and `secrets` allow that another's do not. Anything that cannot be
 * shown to have been allowed before counts as new. */
#pragma once

#include "policy/sandbox.h"

struct widening {
    const char *text;        /* what the sandbox may now do, such as "reach example.com" */
    const struct rule *rule; /* the allow rule that does it, or NULL */
    const struct node *node; /* where it was written; NULL if it comes from what was left out */
    bool touches_host;       /* it is about a secret, or a private address */
    struct widening *next;
};

/* `before` may be NULL, for a sandbox that is allowed nothing. A secret's source is not compared.
 * The list lies in the arena, which is marked if it is incomplete. */
const struct widening *widenings_find(const struct sandbox *before, const struct sandbox *after,
                                      struct arena *arena);

/* `before` allows all that this one of `after`'s allow rules does. */
bool rule_was_allowed(const struct policy *before, const struct policy *after,
                      const struct rule *rule);
/* The rule allows more at a host where `before` has a git rule, methods or paths. That counts even
 * if `before` only observes, since those rules say what its author wants there. */
bool rule_lifts_restriction(const struct policy *before, const struct policy *after,
                            const struct rule *rule);
