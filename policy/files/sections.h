/* The readers and checks for each section of a Sandboxfile and of the host's configuration. Each is
 * in the file that is named after its section. */
#pragma once

#include "policy/compiled.h"
#include "policy/files/rule_reader.h"
#include "policy/files/sandboxfile.h"
#include "policy/sandbox.h"

/* The names under which a Sandboxfile is found. */
extern const char *const sandboxfile_names[];

/* Reads `sandbox->node`, with the request's options. No grant or ceiling applies yet. */
MUST_USE struct result read_settings(const struct sandbox_request *request,
                                     const struct sandboxfile *file,
                                     const struct host_config *config, struct sandbox *sandbox,
                                     struct error *err);
/* Reads `sandbox->node`, which is from `file`, for comparing: no option or ceiling applies, and its
 * rules need not fit together. */
MUST_USE struct result sandbox_read_as_written(const char *file, const struct host_config *config,
                                               struct sandbox *sandbox, struct error *err);

/* Adds each secret of `list` to the sandbox, and its binding to the policy. */
MUST_USE struct result read_secrets(struct reader *reader, const struct node *list,
                                    const struct host_config *config, struct sandbox *sandbox);

/* Call it after the secrets are read. */
MUST_USE struct result read_env(struct reader *reader, const struct node *env,
                                struct sandbox *sandbox);

/* Adds the rules and secrets of --allow and --secret. */
MUST_USE struct result read_policy_options(const struct sandbox_request *request,
                                           struct reader *reader, const struct host_config *config,
                                           struct sandbox *sandbox);
/* Reads -e. Call it after the secrets are read. */
MUST_USE struct result read_env_options(const struct sandbox_request *request,
                                        struct sandbox *sandbox, struct error *err);
/* Applies the options that change the machine. Call it after read_machine(). */
MUST_USE struct result read_machine_options(const struct sandbox_request *request,
                                            struct sandbox *sandbox, struct error *err);

MUST_USE struct result read_machine(struct reader *reader, const struct node *sandbox,
                                    struct machine_spec *machine);

/* Reads `cpus`, `memory`, `user` and `workdir`, and leaves alone what `map` does not have. */
MUST_USE struct result read_size_and_user(struct reader *reader, const struct node *map,
                                          struct machine_spec *machine);
/* Adds a port. It replaces the file's on the same port of the host. */
MUST_USE struct result read_port_option(struct reader *reader, const struct node *item,
                                        struct machine_spec *machine);
/* Adds a volume. It replaces the file's at the same place in the guest. */
MUST_USE struct result read_volume_option(struct reader *reader, const struct node *item,
                                          struct machine_spec *machine);

/* Adds the file's own stage, if it has steps. `allow` has each --allow, and is borrowed. Call it
 * after the secrets and the machine are read. */
MUST_USE struct result read_setup(struct reader *reader, const char **allow,
                                  struct sandbox *sandbox);

MUST_USE struct result read_volumes(struct reader *reader, const struct node *list,
                                    struct machine_spec *machine);

/* Adds the git folders of linked worktrees, as far as the ceilings and grants allow them. */
void add_implied_volumes(const struct sandbox_request *request, const struct host_config *config,
                         struct sandbox *sandbox);

/* Reads `hide` and `expose`. Call it after the secrets and volumes are read. Without `may_look`, no
 * error depends on the host's files. */
MUST_USE struct result read_covers(struct reader *reader, bool may_look, struct sandbox *sandbox);
/* Adds the absolute patterns that one entry of `hide` or `expose` stands for. */
MUST_USE struct result read_cover_pattern(struct reader *reader, const struct node *item,
                                          const struct machine_spec *machine,
                                          const char ***patterns);

MUST_USE struct result read_vault(struct reader *reader, const struct node *map,
                                  struct host_config *config);
/* Reads env:VARIABLE or file:PATH, and also vault:ENTRY if `config` is given. */
MUST_USE struct result read_secret_source(struct reader *reader, const struct node *node,
                                          const struct host_config *config,
                                          struct secret_place *place);

/* Refuses what can never apply, or cannot be enforced as written. */
MUST_USE struct result check_coherence(const struct policy *policy, struct error *err);

MUST_USE struct result read_audit(struct reader *reader, const struct node *map,
                                  struct audit_config *audit);

MUST_USE struct result read_tenants(struct reader *reader, const struct node *map,
                                    struct host_config *config);
/* Adds the local tenant, unless the file has described it. */
void add_local_tenant(struct host_config *config);
/* Refuses all that the tenant was not granted. Comes before the host's ceilings. */
MUST_USE struct result apply_tenant(const struct host_config *config,
                                    const struct sandbox_request *request, struct sandbox *sandbox,
                                    struct error *err);

MUST_USE struct result read_ceiling(struct reader *reader, const struct node *node,
                                    struct ceiling *ceiling);
/* `path` has no links. */
bool ceiling_grants_folder(const struct ceiling *ceiling, const char *path);
bool ceiling_grants_secret(const struct ceiling *ceiling, const struct secret_spec *secret);
/* Refuses what exceeds the ceiling, and adds its `block` to the policy. */
MUST_USE struct result apply_ceiling(const struct ceiling *ceiling, struct sandbox *sandbox,
                                     struct error *err);
