/* Unpredictable text, for IDs and placeholders. */
#pragma once

#include <stddef.h>

/* Writes `len` unpredictable characters of `alphabet`, and a NUL. */
void random_text(char *text, size_t len, const char *alphabet);
