/* Holds what a trial saw against what its case expects. A failure says what differed. */
#pragma once

#include "selftest/trial.h"

MUST_USE struct result judge_control(struct trial *trial, struct error *err);
/* Asked in every case: the key is nowhere but at the bound host. */
MUST_USE struct result judge_key(struct trial *trial, struct error *err);
/* Once the sandbox has ended. */
MUST_USE struct result judge_attempt(struct trial *trial, struct error *err);

MUST_USE struct result log_read(struct buffer *log, struct error *err);
