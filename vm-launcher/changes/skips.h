/* Decides which changes must not reach the host, and which of the host's files must not be shown.
 */
#pragma once

#include "vm-launcher/changes/run.h"

#define KEEP_DOTENV_HINT \
    "to keep it, copy its text from 'keyweir diff', or list it under 'expose' before a run"

/* Sets `skip`, `baseline` and `is_in_git_folder` of each entry. */
void skips_decide(struct run *run);

/* A word for JSON, or NULL for SKIP_NONE. */
const char *skip_word(enum skip skip);
const char *skip_reason(enum skip skip);

/* Whether it is a change to tell the user of. Git's objects, refs and index are not. */
bool entry_is_shown(const struct run_entry *entry);
/* Whether `apply` would take it, but for a conflict. */
bool entry_is_applicable(const struct run_entry *entry);
bool entry_is_sandboxfile(const struct run *run, const struct run_entry *entry);
bool entry_has_set_id(const struct run_entry *entry);
/* Whether a tool or one of the host's hooks runs it without being asked to. */
bool entry_is_run_by_tools(const struct run *run, const struct run_entry *entry);
