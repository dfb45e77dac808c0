/* An overlay is a set of rules and bindings that an API lays over a Sandboxfile's. It is added
 * while the policy is loaded, so the host's ceiling bounds it like the file. Its form is JSON:
 *
 *   "network"    a Sandboxfile's `allow` and `block`
 *   "bindings"   a list, in which each has:
 *     "name"                       of the secret that it sends
 *     "label"                      what the API's user calls the binding, for errors
 *     "hosts", "methods", "paths"  as in a Sandboxfile
 *     "header", "format"           optional: a header to set, and its value with "{}"
 *     "in"                         optional: where the placeholder is swapped, as an object with
 *                                  any of the keys "path", "query", "header" and "body"
 *     "yields_to", "ignores_misuse", "encodes_path_fully"    see struct binding
 */
#pragma once

#include <jansson.h>

#include "policy/binding.h"

enum overlay_check {
    OVERLAY_ACCEPT_DENIED_HOSTS,
    OVERLAY_REFUSE_DENIED_HOSTS, /* the rules must allow every host of the overlay's bindings */
};

MUST_USE struct result policy_add_overlay(struct policy *policy, const json_t *overlay,
                                          enum overlay_check check, struct error *err);
