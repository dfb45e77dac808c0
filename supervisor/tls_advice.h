/* The advice on TLS that one reader has had. netd words it. */
#pragma once

#include "base/table.h"

/* `given` starts zeroed, and holds the advice that one reader has had. Returns whether to show
 * `text`: false for a repeat, and once `given` is full. */
bool tls_advice_add(struct table *given, const char *text);
/* Prints all of the advice again, for the closing summary. */
void tls_advice_print(const struct table *given);
void tls_advice_free(struct table *given);
