/* `keyweir suggest` and `keyweir audit replay`. Each adds its answer to `out`. */
#pragma once

#include "audit/reading/query.h"
#include "policy/sandbox.h"

/* Writes a Sandboxfile that allows what got through, except for hosts that caused findings. The
 * file allows no more than the run's own policy. */
MUST_USE struct result audit_suggest(const struct log_query *query,
                                     const struct host_config *config, struct buffer *out,
                                     struct error *err);

/* Lists the logged decisions that `sandbox` would change, and what `sandbox` allows beyond the
 * run's policy. */
MUST_USE struct result audit_replay(const struct log_query *query, const struct sandbox *sandbox,
                                    const struct host_config *config, bool as_json,
                                    struct buffer *out, struct error *err);
