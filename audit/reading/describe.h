/* A record as one line of text, for `audit show` and for OCSF's `message`. */
#pragma once

#include "audit/reading/entry.h"
#include "base/buffer.h"

/* Adds the description. Bytes outside printable ASCII are escaped. */
void entry_describe(const struct entry *entry, struct buffer *out);
