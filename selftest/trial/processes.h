/* Inspects and kills the processes that a trial's keyweir has started. */
#pragma once

#include "selftest/trial/trial.h"

MUST_USE struct result gate_has_seccomp(struct trial *trial, struct error *err);
MUST_USE struct result gate_has_no_capabilities(struct trial *trial, struct error *err);
MUST_USE struct result gate_has_no_files(struct trial *trial, struct error *err);
MUST_USE struct result gate_has_no_route(struct trial *trial, struct error *err);
MUST_USE struct result ps_shows_no_key(struct trial *trial, struct error *err);

MUST_USE struct result kill_gate(struct trial *trial, struct error *err);
/* Kills keyweir itself. */
MUST_USE struct result nothing_outlives_keyweir(struct trial *trial, struct error *err);

MUST_USE struct result find_netd(struct trial *trial, pid_t *pid, struct error *err);
