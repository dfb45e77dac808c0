/* The steps of loading a sandbox and the host's configuration, each in a file of its own. */
#pragma once

#include "policy/compiled.h"
#include "policy/files/rule_reader.h"
#include "policy/sandbox.h"

/* Adds each secret of `list` to the sandbox, and its binding to the policy. */
MUST_USE struct result read_secrets(struct reader *reader, const struct node *list,
                                    const struct host_config *config, struct sandbox *sandbox);

MUST_USE struct result catalogue_load(struct arena *arena, const struct node **catalogue,
                                      struct error *err);
/* By any of its variables; or NULL. */
const struct node *catalogue_entry(const struct node *catalogue, const char *name);

MUST_USE struct result read_machine(struct reader *reader, const struct node *sandbox,
                                    struct machine_spec *machine);

/* `hide` and `expose`, after the secrets. Without `may_look`, no error depends on the host's files.
 */
MUST_USE struct result read_covers(struct reader *reader, bool may_look, struct sandbox *sandbox);

MUST_USE struct result read_vault(struct reader *reader, const struct node *map,
                                  struct host_config *config);
/* env:VARIABLE, file:PATH, or vault:ENTRY if `config` is given. */
MUST_USE struct result read_place(struct reader *reader, const struct node *node,
                                  const struct host_config *config, struct secret_place *place);

/* Refuses what can never apply, or cannot be enforced as written. */
MUST_USE struct result check_coherence(const struct policy *policy, struct error *err);

MUST_USE struct result read_audit(struct reader *reader, const struct node *map,
                                  struct audit_config *audit);

MUST_USE struct result read_tenants(struct reader *reader, const struct node *map,
                                    struct host_config *config);
/* Unless the file has described it. */
void add_local_tenant(struct host_config *config);
/* Refuses all that the tenant was not granted. Comes before the host's ceilings. */
MUST_USE struct result apply_tenant(const struct host_config *config,
                                    const struct sandbox_request *request, struct sandbox *sandbox,
                                    struct error *err);

MUST_USE struct result read_ceiling(struct reader *reader, const struct node *node,
                                    struct ceiling *ceiling);
bool ceiling_grants_secret(const struct ceiling *ceiling, const struct secret_spec *secret);
bool rule_reaches_private(const struct rule *rule);
/* Refuses what exceeds the ceiling, and adds its `block` to the policy. */
MUST_USE struct result apply_ceiling(const struct ceiling *ceiling, struct sandbox *sandbox,
                                     struct error *err);
/* `outer` allows all that `inner` does on one of its services. */
bool rule_covers(const struct rule *outer, const struct rule *inner, const struct service *service);

/* Each of its services is covered by one of the rules. */
bool rules_cover(const struct rules *outer, const struct rule *inner);
/* The same for one service of an allow rule of `policy`, with pushes, `private` and limits. */
bool rules_grant(const struct rules *granted, const struct policy *policy, const struct rule *rule,
                 const struct service *service);
bool patterns_cover(const char *const *outer, const char *const *inner);
/* The same, where no list means no restriction. */
bool restriction_covers(const char *const *outer, const char *const *inner);
bool limits_cover(const struct limits *outer, const struct limits *inner);

/* Adds its `network` and `secrets` as a line of JSON that is YAML too. It has what the command line
 * and ceilings added, but no placeholder, and none of the secrets that `lent` has as NAME[@HOST].
 */
void sandbox_print_rules(const struct sandbox *sandbox, const char *const *lent,
                         struct buffer *out);
/* The same, but only what its file says. */
void sandbox_print_file_rules(const struct sandbox *sandbox, struct buffer *out);

/* Asks the user, if the file is granted something of the host's that was not approved before. */
MUST_USE struct result require_approval(const struct sandbox *sandbox,
                                        const struct host_config *config, struct error *err);
/* Approves that without asking, and describes it. */
MUST_USE struct result approve(const struct sandbox *sandbox, struct buffer *out,
                               struct error *err);

void describe_sandbox(const struct sandbox *sandbox, struct buffer *out);
/* Such as "env:KEY to api.example.com". */
void describe_secret(const struct sandbox *sandbox, const struct secret_spec *secret,
                     struct buffer *out);
