/* The hosts of well-known model APIs, where a limit on tokens must see every request. */
#pragma once

#include "policy/policy.h"

bool is_model_host(const char *name);
/* Some name that the rule matches is one. */
bool rule_has_model_host(const struct rule *rule);
