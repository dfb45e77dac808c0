/* Lists the files for an agent's home folder. */
#pragma once

#include "base/buffer.h"
#include "policy/sandbox.h"
#include "vault/lease.h"

struct agent_home_setup {
    const struct sandbox *sandbox; /* has an agent */
    const struct leases *leases;
    const char *const *hidden; /* the host's paths that the sandbox must not get */
    int user_namespace;
    bool runs_on_host;
};

/* The user's own files of settings for the agent, which may hold keys. They need not exist. */
const char **agent_settings_on_host(const struct agent_spec *agent, struct arena *arena);

/* Each adds to `list`, as base/home_file.h encodes it. */

/* settings.c: the user's own settings, without their credentials. `brought` gets their paths from
 * the home folder on. */
MUST_USE struct result agent_add_settings(const struct agent_home_setup *setup, struct arena *arena,
                                          const char ***brought, struct buffer *list,
                                          struct error *err);
/* home.c: those, and the files that spare the agent its first questions. */
MUST_USE struct result agent_add_home_files(const struct agent_home_setup *setup,
                                            struct buffer *list, struct error *err);
