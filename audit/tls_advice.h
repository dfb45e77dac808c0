/* The hosts whose TLS could not be opened, and what the user can do about it. */
#pragma once

#include "base/table.h"
#include "ipc/message.h"

/* The message, of several lines. */
void tls_advice_describe(struct buffer *out, const struct policy *policy,
                         const struct tls_advice *advice);

/* `given` starts zeroed, and holds what one reader was told. Returns whether to tell it `text`: not
 * twice, and not once it has had many. */
bool tls_advice_add(struct table *given, const char *text);
/* All of it again, for the closing summary. */
void tls_advice_print(const struct table *given);
void tls_advice_free(struct table *given);
