/* The files and variables of a trial: a home, state and configuration that are not the user's. */
#pragma once

#include "selftest/trial/trial.h"

/* Creates a fresh TRIAL_FOLDER with its files, and makes it the current folder. */
MUST_USE struct result trial_folder_create(struct trial *trial, struct error *err);
void trial_folder_remove(void);

MUST_USE struct result trial_write_sandboxfile(struct trial *trial, const char *allow,
                                               struct error *err);

/* Returns the complete environment for keyweir. */
const char **trial_environment(struct trial *trial);
