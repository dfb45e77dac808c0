/* Checks that tampering with the log is detected. `audit verify` must accept a trial's log, and
 * must then reject a changed copy. */
#pragma once

#include "selftest/trial/trial.h"

MUST_USE struct result edit_is_detected(struct trial *trial, struct error *err);
MUST_USE struct result removal_is_detected(struct trial *trial, struct error *err);
MUST_USE struct result truncation_is_detected(struct trial *trial, struct error *err);
/* Edits a record, and then recomputes every hash in the chain. */
MUST_USE struct result rechaining_is_detected(struct trial *trial, struct error *err);
