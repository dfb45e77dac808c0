/* Finds the read-only preset that a refused host belongs to. */
#pragma once

#include "policy/sandbox.h"

/* The rule that lets the smallest such preset read all of the host, or NULL. Its text is
 * "preset:NAME". It lies in `presets`, which gets every preset's rules, and which the caller frees.
 */
const struct rule *preset_rule_for(const struct destination *destination,
                                   const struct host_config *config, struct sandbox *presets);
