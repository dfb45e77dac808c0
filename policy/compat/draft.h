/* A Sandboxfile that is being made from another tool's file. For compat/ alone. */
#pragma once

#include <jansson.h>

#include "policy/files/values.h"
#include "policy/rule_syntax.h"

struct import_draft {
    struct arena arena;
    json_t *sandboxes;
    json_t *losses; /* a sentence for each thing that is not carried over */
    bool expands;   /* the format has ${NAME} */
    struct error *err;
};

/* Adds an empty sandbox, under a name as near to `name` as ours can be. */
json_t *draft_add_sandbox(struct import_draft *draft, const char *name);

/* Notes that the setting at `node` is left out, or changed. */
void draft_note_loss(struct import_draft *draft, const struct node *node, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* The same for each key of `map` that is not among the words of `known`. */
void draft_note_other_keys(struct import_draft *draft, const struct node *map, const char *known);

/* The node is set, and has no ${NAME} that the format would expand. A node with one is noted as a
 * loss. */
bool draft_can_use(struct import_draft *draft, const struct node *node);

/* Whether keyweir would take this sandbox. If not, `why` says so without a place. */
bool draft_is_valid(const json_t *sandbox, struct error *why);

/* Each takes over `value`, and notes a loss at `origin` if keyweir would refuse it. */
void draft_set(struct import_draft *draft, json_t *sandbox, const char *key, json_t *value,
               const struct node *origin);
void draft_append(struct import_draft *draft, json_t *sandbox, const char *key, json_t *value,
                  const struct node *origin);

/* As draft_set(), for a setting that restricts the sandbox. Losing such a setting is an error. */
MUST_USE struct result draft_set_restriction(struct import_draft *draft, json_t *sandbox,
                                             const char *key, const struct node *value);
/* A fraction is rounded to a whole number of processors. */
void draft_set_cpus(struct import_draft *draft, json_t *sandbox, const struct node *value);

/* Every scalar becomes a string. NULL for NULL. */
json_t *node_as_json(const struct node *node);
/* "" unless it is a scalar. */
const char *node_text(const struct node *node);

/* As YAML. Empty lists and maps under `network` are left out. */
void draft_print(const struct import_draft *draft, struct buffer *out);

/* The formats, each in a file of its own. */
MUST_USE struct result import_classic(struct import_draft *draft, const struct node *root);
MUST_USE struct result import_microsandbox(struct import_draft *draft, const struct node *root,
                                           const char *name);
/* Adds a microsandbox rule to `list`, which is `allow` or `block`. Sets `covers_dns` if the rule
 * decides all lookups. */
MUST_USE struct result import_microsandbox_rule(struct import_draft *draft, const struct node *rule,
                                                json_t *list, enum rule_use use, bool *covers_dns);
/* The hosts of a secret, or of `tls.bypass`. */
json_t *import_microsandbox_hosts(struct import_draft *draft, const struct node *list);
MUST_USE struct result import_microsandbox_mounts(struct import_draft *draft,
                                                  const struct node *list, json_t *ours);
void import_microsandbox_secret(struct import_draft *draft, const struct node *theirs,
                                json_t *ours);
/* Call it after `ours` has its entrypoint and command. */
void import_scripts(struct import_draft *draft, const struct node *theirs, json_t *ours);
