/* The stores of shadows as commands find them: the user's own, and then the tenants'. */
#pragma once

#include "base/options.h"

/* Sets `folder` to NULL for a run that has a log, but has left no changes. */
MUST_USE struct result kept_changes_find(const char *id, struct arena *arena, const char **folder,
                                         struct error *err);
void kept_changes_list(struct arena *arena, bool as_json);

/* Replaces this process with keyweir-changes, for the run that the first word names. Returns the
 * exit status if that fails, or if the run has no changes, for which it prints `if_none`. */
int kept_changes_act(const char *action, struct arguments *arguments, const char *if_none);
