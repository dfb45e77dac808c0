/* Says how a tenant gets what it was refused. */
#pragma once

#include "policy/host_config.h"

/* Returned by value, so that `advice_on_grant(...).text` can be an argument. */
struct grant_advice {
    char text[768];
};

/* `key` is such as "ports" or "ceiling.volumes". For a list, `value` is one more item. */
struct grant_advice advice_on_grant(const struct tenant *tenant, const char *key,
                                    const char *value);
