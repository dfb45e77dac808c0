/* Lists of strings that end in NULL. A NULL list is empty. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/cursor.h"

#define TEXTS_FOREACH(item, list)                                                  \
    for (const char *const *item##_at = (const char *const *)(list), *item = NULL; \
         item##_at && (item = *item##_at); item##_at++)

size_t texts_count(const char *const *list);
bool texts_contain(const char *const *list, struct span text);
bool texts_contain_nocase(const char *const *list, struct span text);

/* Borrows `text`. The list must have been made by this function. A failure marks the arena. */
void texts_add(struct arena *arena, const char ***list, const char *text);

/* Formats a string in the arena. On failure it is empty, and the arena is marked. */
const char *arena_printf(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A count in 4 bytes, then each string with its NUL. Taken strings are borrowed from the cursor. */
void texts_encode(struct buffer *out, const char *const *list);
const char **texts_take(struct cursor *in, struct arena *arena);
