/* git obeys settings and hooks that keyweir-inspect cannot see, and those can name programs in a
 * volume: the user's own, and those of a repository that a volume is only a part of. */
#pragma once

#include "base/error.h"
#include "policy/covers/rules.h"

/* Hands those settings to the program, which parses them. Adds the rules for such files, and for
 * such hooks, that lie in `roots` or are links into them. */
MUST_USE struct result outer_settings_teach(int socket, const char *const *roots,
                                            struct cover_rules *rules, struct error *err);
