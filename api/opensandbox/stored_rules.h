/* The rules that come from elsewhere than a request, and the places that keep the live policy for a
 * restart: the policy file, and a note in the sidecar's identity. */
#pragma once

#include <jansson.h>

#include "api/opensandbox/settings.h"

#define ALWAYS_RULES_FOLDER "/var/egress/rules"

/* The policy to start with. `note` is the one that the sidecar before left, and may be empty. */
MUST_USE struct result stored_rules_read_first_policy(const struct egress_settings *settings,
                                                      struct span note, json_t **policy,
                                                      struct error *err);
/* The rules of deny.always, then those of allow.always. Free `rules` even after a failure. */
MUST_USE struct result stored_rules_read_always(json_t **rules, struct error *err);

MUST_USE struct result stored_rules_make_note(const struct egress_settings *settings,
                                              const json_t *policy, struct arena *arena,
                                              struct span *note, struct error *err);
/* Does nothing if the settings name no policy file. */
MUST_USE struct result stored_rules_write_policy_file(const struct egress_settings *settings,
                                                      const json_t *policy, struct error *err);
