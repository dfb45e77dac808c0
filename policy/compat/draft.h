/* A Sandboxfile that is being made from another tool's file. For compat/ alone. */
#pragma once

#include <jansson.h>

#include "policy/files/values.h"

#define ITEMS_FOREACH(item, list) \
    for (const struct node *item = node_first(list); item; item = node_following(list, item))

struct draft {
    struct arena arena;
    json_t *sandboxes;
    json_t *losses; /* a sentence for each thing that is not carried over */
    bool expands;   /* the format has ${NAME} */
    struct error *err;
};

/* Adds an empty sandbox, under a name as near to `name` as ours can be. */
json_t *draft_add_sandbox(struct draft *draft, const char *name);

/* Notes that the setting at `node` is left out, or changed. */
void draft_lose(struct draft *draft, const struct node *node, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* The same for each key of `map` that is not among the words of `known`. */
void draft_lose_others(struct draft *draft, const struct node *map, const char *known);

/* It is set, and has no ${NAME} that the format would expand. If it has one, that is noted. */
bool draft_can_use(struct draft *draft, const struct node *node);

/* Whether keyweir would take this sandbox. If not, `why` says so without a place. */
bool draft_is_valid(const json_t *sandbox, struct error *why);

/* Each takes over `value`, and notes a loss at `origin` if keyweir would refuse it. */
void draft_set(struct draft *draft, json_t *sandbox, const char *key, json_t *value,
               const struct node *origin);
void draft_append(struct draft *draft, json_t *sandbox, const char *key, json_t *value,
                  const struct node *origin);

/* As draft_set(), for a setting that holds the sandbox back: to lose it is an error. */
MUST_USE struct result draft_restrict(struct draft *draft, json_t *sandbox, const char *key,
                                      const struct node *value);
/* A fraction is rounded to a whole number of processors. */
void draft_set_cpus(struct draft *draft, json_t *sandbox, const struct node *value);

/* Every scalar becomes a string. NULL for NULL. */
json_t *node_as_json(const struct node *node);
/* "" unless it is a scalar. */
const char *node_text(const struct node *node);

/* As YAML. Empty lists and maps under `network` are left out. */
void draft_print(const struct draft *draft, struct buffer *out);

/* The formats, each in a file of its own. */
MUST_USE struct result import_classic(struct draft *draft, const struct node *root);
MUST_USE struct result import_microsandbox(struct draft *draft, const struct node *root,
                                           const char *name);
/* Adds one of its rules to `allow` or to `block`. Sets `covers_dns` if it decides all lookups. */
MUST_USE struct result import_microsandbox_rule(struct draft *draft, const struct node *rule,
                                                json_t *list, bool is_allowed, bool *covers_dns);
/* The hosts of a secret, or of `tls.bypass`. */
json_t *import_microsandbox_hosts(struct draft *draft, const struct node *list);
MUST_USE struct result import_microsandbox_mounts(struct draft *draft, const struct node *list,
                                                  json_t *ours);
void import_microsandbox_secret(struct draft *draft, const struct node *theirs, json_t *ours);
/* Once `ours` has its entrypoint and command. */
void import_scripts(struct draft *draft, const struct node *theirs, json_t *ours);
