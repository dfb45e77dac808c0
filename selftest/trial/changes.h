/* What a case may do to a running sandbox, between its control and its attempt. */
#pragma once

#include "selftest/trial/trial.h"

MUST_USE struct result revoke_key(struct trial *trial, struct error *err);
/* Reloads a Sandboxfile that allows the bound host alone. */
MUST_USE struct result withdraw_rules(struct trial *trial, struct error *err);
/* From now on, a write to the log fails as on a full disk. */
MUST_USE struct result fill_log(struct trial *trial, struct error *err);
