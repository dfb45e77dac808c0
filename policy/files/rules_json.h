/* Prints a sandbox's `network` and `secrets` as one line of JSON that is also valid YAML. */
#pragma once

#include "policy/sandbox.h"

/* Includes what the command line and the ceilings added. Leaves out placeholders, and the secrets
 * that `lent` lists as NAME[@HOST]. */
void sandbox_print_rules(const struct sandbox *sandbox, const char *const *lent,
                         struct buffer *out);
/* Includes only what the sandbox's file says. */
void sandbox_print_file_rules(const struct sandbox *sandbox, struct buffer *out);
