/* The files and variables of a trial: a home, state and configuration that are not the user's. */
#pragma once

#include "selftest/trial.h"

/* Makes TRIAL_FOLDER anew, and the current folder. */
MUST_USE struct result folder_furnish(struct trial *trial, struct error *err);
void folder_discard(void);

MUST_USE struct result folder_write_sandboxfile(struct trial *trial, const char *allow,
                                                struct error *err);

/* keyweir's whole environment. */
const char **folder_variables(struct trial *trial);
