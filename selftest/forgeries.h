/* Each has `audit verify` accept a trial's log, and then shows it a changed copy. */
#pragma once

#include "selftest/trial.h"

MUST_USE struct result edit_shows(struct trial *trial, struct error *err);
MUST_USE struct result removal_shows(struct trial *trial, struct error *err);
MUST_USE struct result cut_shows(struct trial *trial, struct error *err);
/* An edit after which every hash is computed anew. */
MUST_USE struct result new_chain_shows(struct trial *trial, struct error *err);
