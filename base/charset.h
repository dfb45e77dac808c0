/* Tests bytes against a set of characters, as strchr() and strcspn() do for C strings. */
#pragma once

#include "base/span.h"

/* Unlike strchr(), this never finds a NUL. */
static inline bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* The length of `text` up to the first of the characters in `ends`, or all of it. */
static inline size_t length_before(struct span text, const char *ends)
{
    size_t len = 0;

    while (len < text.len && !is_one_of(text.data[len], ends))
        len++;
    return len;
}
