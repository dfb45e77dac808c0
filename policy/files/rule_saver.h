/* `allow --save`: writes rules into a Sandboxfile, and approves those and nothing else. */
#pragma once

#include "policy/sandbox.h"

struct rules_to_save {
    const char *file;      /* as in `struct sandbox` */
    const char *real_file; /* where that must still lead */
    const char *sandbox;
    const char *const *rules; /* as --allow takes them */
    const struct host_config *config;
};

/* `policy` has the rules `texts` from the command line. Fails if `block` undoes one of them. */
MUST_USE struct result rules_check_not_blocked(const struct policy *policy,
                                               const char *const *texts, struct error *err);

/* An error is a clause that says why the file stays as it is. `has_copied_list` is as in
 * rule_editor.h. */
MUST_USE struct result rules_save(const struct rules_to_save *save, bool *has_copied_list,
                                  struct error *err);

/* Makes `file` for an agent that runs without one, with a sandbox of the agent's name, and approves
 * it. Does nothing if the file exists. */
MUST_USE struct result rules_start_agent_file(const struct rules_to_save *save, struct error *err);
/* What that file holds at first. */
struct span agent_file_text(const char *agent, struct arena *arena);
