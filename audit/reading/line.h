#pragma once

#include "audit/reading/entry.h"
#include "base/buffer.h"

/* Adds what a record says, in words. Whatever it holds comes out as plain ASCII. */
void line_describe(const struct entry *entry, struct buffer *out);
