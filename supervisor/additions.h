/* Adds rules and secrets to a running sandbox. They are read as --allow and --secret are, so the
 * ceiling and the tenant's grants apply. After a success the gate is still to be told the policy.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct supervisor;

struct rule_addition {
    const char *const *rules;
    bool saves; /* in the Sandboxfile too */
    /* These are results. */
    struct buffer message;   /* for the user */
    bool has_failed_to_save; /* the rules are in force all the same, and `message` says why */
};

MUST_USE struct result supervisor_add_rules(struct supervisor *supervisor,
                                            struct rule_addition *addition, struct error *err);
/* `text` is NAME[@HOST]. */
MUST_USE struct result supervisor_add_secret(struct supervisor *supervisor, const char *text,
                                             struct span value, struct error *err);
