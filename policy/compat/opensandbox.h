/* OpenSandbox's network policy: a default action, and rules of which the first that matches wins.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

enum {
    OPENSANDBOX_RULES_MAX = 16384
};

/* Each gives a copy with the defaults filled in, and without unknown fields. `given` may be NULL,
 * which counts as empty. */
MUST_USE struct result opensandbox_read_rules(const json_t *given, json_t **rules,
                                              struct error *err);
MUST_USE struct result opensandbox_read_policy(const json_t *given, json_t **policy,
                                               struct error *err);

/* Returns a Sandboxfile's `network` with the same meaning. Each rule that has no effect in keyweir
 * adds a sentence to the list `losses`. */
json_t *opensandbox_network(const json_t *policy, json_t *losses);
