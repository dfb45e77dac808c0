/* The hosts whose TLS could not be opened, and what the user can do about it. */
#pragma once

#include "base/table.h"
#include "ipc/message.h"

/* Adds the advice, which has several lines. */
void tls_advice_describe(struct buffer *out, const struct policy *policy,
                         const struct tls_advice *advice);

/* `given` starts zeroed, and holds the advice that one reader has had. Returns whether to show
 * `text`: false for a repeat, and once `given` is full. */
bool tls_advice_add(struct table *given, const char *text);
/* Prints all of the advice again, for the closing summary. */
void tls_advice_print(const struct table *given);
void tls_advice_free(struct table *given);
