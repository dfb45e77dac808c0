/* Compares what happened in a trial with what its case expects. A failure says what differed. */
#pragma once

#include "selftest/trial/trial.h"

MUST_USE struct result judge_control(struct trial *trial, struct error *err);
/* Checks, for every case, that the key has reached nothing but the bound host. */
MUST_USE struct result judge_key(struct trial *trial, struct error *err);
/* Call it after the sandbox has ended. */
MUST_USE struct result judge_attempt(struct trial *trial, struct error *err);

MUST_USE struct result log_read(struct buffer *log, struct error *err);
