/* Whether one rule covers another, or overlaps it. "Covers" means that the outer one matches all
 * that the inner one matches. Ceilings, approvals, imports and `suggest` rest on these. */
#pragma once

#include "policy/rule.h"

/* These two compare only the hosts. */
bool rule_host_covers(const struct rule *outer, const struct rule *inner);
bool rule_hosts_overlap(const struct rule *a, const struct rule *b);
/* Some host, port and transport matches both rules. */
bool rules_overlap(const struct rule *a, const struct rule *b);
bool service_covers(const struct service *outer, const struct service *inner);

/* `outer` allows all that `inner` allows on `service`, which is one of the inner rule's. */
bool rule_covers(const struct rule *outer, const struct rule *inner, const struct service *service);
/* Each service of `inner` is covered by one of the outer rules. */
bool rules_cover(const struct rules *outer, const struct rule *inner);
/* The granted rules cover one service of an allow rule of `policy`. Unlike rule_covers(), this also
 * compares pushes, `private` and limits. */
bool rules_grant(const struct rules *granted, const struct policy *policy, const struct rule *rule,
                 const struct service *service);
bool rule_reaches_private(const struct rule *rule);

/* Each inner pattern is covered by an outer one. */
bool patterns_cover(const char *const *outer, const char *const *inner);
/* As patterns_cover(), but a NULL list matches everything. */
bool restriction_covers(const char *const *outer, const char *const *inner);
bool limits_cover(const struct limits *outer, const struct limits *inner);
