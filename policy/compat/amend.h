/* Adds to a policy that is being loaded, for an API that speaks JSON. */
#pragma once

#include <jansson.h>

#include "policy/binding.h"

/* `network` has a Sandboxfile's `allow` and `block`, and may be changed. */
MUST_USE struct result policy_amend_rules(struct policy *policy, json_t *network,
                                          struct error *err);

/* `host` is a name, or "*." and one. */
bool policy_reaches(const struct policy *policy, const char *host);

/* Adds a binding for the `hosts`, `methods` and `paths` of `match`. The caller goes on to say where
 * its secret goes, in strings from policy_keep(). */
MUST_USE struct result policy_amend_binding(struct policy *policy, const char *name,
                                            const json_t *match, struct binding **binding,
                                            struct error *err);

/* A copy that lives as long as the policy. Without memory, the policy fails to load. */
const char *policy_keep(struct policy *policy, const char *text);
