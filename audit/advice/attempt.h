/* What the sandbox attempted, as a record of the log shows it. */
#pragma once

#include "audit/reading/entry.h"
#include "policy/policy.h"

/* False if the record is not about outbound traffic, or has no valid name or address. */
bool entry_destination(const struct entry *entry, struct destination *destination);
/* Decides the request of an `http` record again, under `policy`. */
struct decision entry_decide_request(const struct entry *entry, const struct policy *policy,
                                     const struct destination *destination);
