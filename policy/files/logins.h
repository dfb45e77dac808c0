/* Reads `logins`, with what conf/logins.yaml knows of each name. */
#pragma once

#include "policy/files/values.h"
#include "policy/login.h"
#include "policy/sandbox.h"

/* Adds each login of `list` that the sandbox lacks, and its bindings to the policy. The reader's
 * arena must be the policy's. */
MUST_USE struct result read_logins(struct reader *reader, const struct node *list,
                                   struct sandbox *sandbox);
/* Blocks the routes that hand out a login's tokens, for an agent that may not have the login. It
 * could else log in all the same, and hold the real tokens. */
MUST_USE struct result block_login(struct reader *reader, const char *name,
                                   struct sandbox *sandbox);

/* Where one of the sandbox's logins is declared. */
const struct node *login_node(const struct sandbox *sandbox, const char *name);
/* Adds such a text as "claude, at api.anthropic.com". */
void describe_login(const struct sandbox *sandbox, const char *name, struct buffer *out);

/* Every login that keyweir knows. */
MUST_USE struct result login_names(struct arena *arena, const char ***names, struct error *err);
