/* The hosts whose TLS could not be opened, and what the user can do about it. */
#pragma once

#include "ipc/message.h"

/* Adds the advice, which has several lines. */
void tls_advice_describe(struct buffer *out, const struct policy *policy,
                         const struct tls_advice *advice);
