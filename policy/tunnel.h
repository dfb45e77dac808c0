/* The decision on an upgrade to a protocol that the gate cannot read. */
#pragma once

#include "policy/policy.h"

/* For a request that has passed. Secrets that are bound to the host are the caller's to check. */
struct decision policy_decide_tunnel(const struct policy *policy,
                                     const struct destination *destination);
