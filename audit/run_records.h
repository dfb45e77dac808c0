/* The fields of the records that describe a run itself: `start`, `policy` and `stop`. */
#pragma once

#include "base/buffer.h"
#include "policy/policy.h"

/* Whose run it is. */
struct run_owner {
    const char *tenant;        /* or NULL */
    const char *const *labels; /* each KEY=VALUE, ending in NULL; may be NULL */
};

/* The fields that every record of the run has. */
void record_identity(struct buffer *out, const char *sandbox, const char *run);
/* `argv` ends in NULL, and may be NULL. */
void record_start(struct buffer *out, struct run_owner owner, const struct policy *policy,
                  const char *const *argv);
/* After a reload. `refusal` is NULL, or says why `policy` is still the old one. */
void record_policy(struct buffer *out, struct run_owner owner, const struct policy *policy,
                   const char *refusal);
/* `failure` is NULL, or says why keyweir ended the run. */
void record_stop(struct buffer *out, int exit_status, const char *failure);
