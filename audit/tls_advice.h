/* The hosts whose TLS could not be opened, and what the user can do about it. For audit/ alone. */
#pragma once

#include "base/table.h"
#include "ipc/message.h"

/* `given` starts zeroed. What is new in it goes to standard error at once, since the client's own
 * error does not mention keyweir. */
void tls_advice_add(struct table *given, const struct tls_advice *advice);
/* All of it again, for the closing summary. */
void tls_advice_print(const struct table *given);
void tls_advice_free(struct table *given);
