/* The catalogue knows well-known secrets by the names of their variables: the hosts that each may
 * go to, and the shapes of its keys. */
#pragma once

#include "policy/files/values.h"

MUST_USE struct result catalogue_load(struct arena *arena, const struct node **catalogue,
                                      struct error *err);
/* The entry that has `name` among its variables, or NULL. */
const struct node *catalogue_entry(const struct node *catalogue, const char *name);
/* Adds each of one entry's variables that `names` lacks. */
MUST_USE struct result catalogue_add_variables(struct reader *reader, const struct node *entry,
                                               const char ***names);
/* Every variable that the catalogue knows to hold a key. */
MUST_USE struct result catalogue_variables(struct arena *arena, const char ***names,
                                           struct error *err);
