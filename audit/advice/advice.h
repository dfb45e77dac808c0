/* From a log to a policy. Each adds text for standard output. */
#pragma once

#include "audit/reading/query.h"
#include "policy/sandbox.h"

/* A Sandboxfile that allows what got through, but for what caused findings. It is no wider than
 * the run's own policy. */
MUST_USE struct result audit_suggest(const struct log_query *query,
                                     const struct host_config *config, struct buffer *out,
                                     struct error *err);

/* What `sandbox` would have decided otherwise, and what it allows that the run's policy did not. */
MUST_USE struct result audit_replay(const struct log_query *query, const struct sandbox *sandbox,
                                    const struct host_config *config, bool as_json,
                                    struct buffer *out, struct error *err);

/* For these two. False if the record names no place, or one that no rule could. */
bool entry_destination(const struct entry *entry, struct destination *destination);
/* What `policy` says of the request that an `http` record tells of. */
struct decision entry_decide_request(const struct entry *entry, const struct policy *policy,
                                     const struct destination *destination);
