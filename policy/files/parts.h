/* The steps of loading a sandbox and the host's configuration, each in a file of its own. */
#pragma once

#include "policy/compiled.h"
#include "policy/files/rule_reader.h"
#include "policy/sandbox.h"

/* Adds each secret of `list` to the sandbox, and its binding to the policy. */
MUST_USE struct result read_secrets(struct reader *reader, const struct node *list,
                                    const struct host_config *config, struct sandbox *sandbox);

MUST_USE struct result read_machine(struct reader *reader, const struct node *sandbox,
                                    struct machine_spec *machine);

MUST_USE struct result read_vault(struct reader *reader, const struct node *map,
                                  struct host_config *config);
/* env:VARIABLE, file:PATH, or vault:ENTRY if `config` is given. */
MUST_USE struct result read_place(struct reader *reader, const struct node *node,
                                  const struct host_config *config, struct secret_place *place);

/* Refuses what can never apply, or cannot be enforced as written. */
MUST_USE struct result check_coherence(const struct policy *policy, struct error *err);

/* Refuses what exceeds the ceiling, and adds its `block` to the policy. */
MUST_USE struct result apply_ceiling(const struct ceiling *ceiling, struct sandbox *sandbox,
                                     struct error *err);
/* `outer` allows all that `inner` does on one of its services. */
bool rule_covers(const struct rule *outer, const struct rule *inner, const struct service *service);

/* Asks the user, if the file reaches into the host and this content was not approved before. */
MUST_USE struct result require_approval(const struct sandbox *sandbox, struct error *err);

void describe_sandbox(const struct sandbox *sandbox, struct buffer *out);
/* Such as "env:KEY to api.example.com". */
void describe_secret(const struct sandbox *sandbox, const struct secret_spec *secret,
                     struct buffer *out);
