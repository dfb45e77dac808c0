/* Reads lists of rules, in all their forms. */
#pragma once

#include "policy/files/values.h"
#include "policy/rule_syntax.h"

/* Stands in advice for a branch that the user must name. No real one has a space. */
#define BRANCH_BLANK "<branch name>"

/* Adds to `rules`; a preset becomes the rules that it stands for. */
MUST_USE struct result read_rules(struct reader *reader, const struct node *list, enum rule_use use,
                                  struct rules *rules);

/* Refuses a valid rule that must have been meant otherwise, such as npm for preset:npm. Not for
 * rules that were stored, which must always load. */
MUST_USE struct result check_rules_are_meant(struct reader *reader, const struct rules *rules,
                                             enum rule_use use);

/* Each leaves its result alone if the node is absent. */
MUST_USE struct result read_methods(struct reader *reader, const struct node *node,
                                    const char ***methods);
MUST_USE struct result read_paths(struct reader *reader, const struct node *node,
                                  const char ***paths);
MUST_USE struct result read_limits(struct reader *reader, const struct node *node,
                                   struct limits *limits);

/* The keys of a map, separated by spaces. */
const char *keys_of(struct arena *arena, const struct node *map);
