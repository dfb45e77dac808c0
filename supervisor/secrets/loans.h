/* `exec --secret`: a placeholder for one command. After each call the gate is still to be waited
 * for, with gate_order_policy(). */
#pragma once

#include "supervisor/supervisor.h"

struct loan {
    struct lease *lease; /* NULL if nothing was lent */
    const char *placeholder;
    struct span offered; /* the caller's value, borrowed, even where the sandbox's own is used */
};

/* `wanted` is NAME[@HOST]. `value` is for a secret that the sandbox was not started with, and may
 * be empty. Puts the placeholder in `env`. */
MUST_USE struct result loan_begin(struct supervisor *supervisor, const char *wanted,
                                  struct span value, struct arena *arena, struct loan *loan,
                                  const char ***env, struct error *err);
/* As leases_conceal(), but a value that is lent or offered here gets its loan's placeholder. */
void loans_conceal(const struct supervisor *supervisor, const struct loan *loans, size_t count,
                   struct span text, struct buffer *out);
void loan_end(struct supervisor *supervisor, struct loan *loan);
