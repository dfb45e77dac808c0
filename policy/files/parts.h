/* The steps of loading one sandbox, each in a file of its own. */
#pragma once

#include "policy/compiled.h"
#include "policy/files/rule_reader.h"
#include "policy/sandbox.h"

/* Adds each secret of `list` to the sandbox, and its binding to the policy. */
MUST_USE struct result read_secrets(struct reader *reader, const struct node *list,
                                    struct sandbox *sandbox);

/* Refuses what can never apply, or cannot be enforced as written. */
MUST_USE struct result check_coherence(const struct policy *policy, struct error *err);

/* Refuses what exceeds the ceiling, and adds its `block` to the policy. */
MUST_USE struct result apply_ceiling(const struct ceiling *ceiling, struct sandbox *sandbox,
                                     struct error *err);
/* `outer` allows all that `inner` does on one of its services. */
bool rule_covers(const struct rule *outer, const struct rule *inner, const struct service *service);

/* Asks the user, if the file reaches into the host and this content was not approved before. */
MUST_USE struct result require_approval(struct sandbox *sandbox, struct span content,
                                        struct error *err);

void describe_sandbox(const struct sandbox *sandbox, struct buffer *out);
/* Such as "env:KEY to api.example.com". */
void describe_secret(const struct sandbox *sandbox, const struct secret_spec *secret,
                     struct buffer *out);
