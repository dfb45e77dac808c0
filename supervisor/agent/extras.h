/* Works out what an agent gets because of this host and its project: the keys that are exported,
 * the presets of the project's lock files, its remotes, and the other hosts that the user approves.
 */
#pragma once

#include "policy/sandbox.h"

/* What to do about a host that the project's files name, and that has no answer yet. */
enum unapproved_hosts {
    HOSTS_LEAVE_OUT,
    HOSTS_ASK,     /* on a terminal; without one they are left out, with a notice */
    HOSTS_APPROVE, /* also those that were declined */
};

/* `sandbox` has an agent, and no extras yet. What exceeds a ceiling is left out. The extras lie in
 * the arena. `listing` gets a line for each host that had no approval. */
MUST_USE struct result agent_find_extras(const struct sandbox *sandbox,
                                         const struct host_config *config,
                                         enum unapproved_hosts policy, struct arena *arena,
                                         struct agent_extras *extras, struct buffer *listing,
                                         struct error *err);

/* As sandbox_load(), and an agent gets its extras. They lie in the arena, which must outlast the
 * sandbox. */
MUST_USE struct result sandbox_load_with_extras(const struct sandbox_request *request,
                                                const struct host_config *config,
                                                struct arena *arena, struct sandbox *sandbox,
                                                struct error *err);
