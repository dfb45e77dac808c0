/* Asks the user a question on a terminal that a sandbox may have written to. */
#pragma once

#include <stdbool.h>

/* Standard input and error are a terminal, and this process is not in its background. */
bool confirm_is_possible(void);
/* From now on Ctrl-C does not end this process. During a question it uses up one try. */
void confirm_outlast_interrupts(void);
/* Asks "To ACTION, type CODE", and returns whether the user did. `action` is printable ASCII. No
 * answer is a no, after three tries of three minutes each. */
bool confirm_by_code(const char *action);
