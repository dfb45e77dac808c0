#include "base/texts.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

size_t texts_count(const char *const *list)
{
    size_t count = 0;

    while (list && list[count])
        count++;
    return count;
}

bool texts_contain(const char *const *list, struct span text)
{
    TEXTS_FOREACH (item, list)
        if (span_is(text, item))
            return true;
    return false;
}

bool texts_contain_nocase(const char *const *list, struct span text)
{
    TEXTS_FOREACH (item, list)
        if (span_is_nocase(text, item))
            return true;
    return false;
}

void texts_add(struct arena *arena, const char ***list, const char *text)
{
    size_t count = texts_count(*list);

    /* A list has room for the next power of two, so its count tells when it is full. */
    if ((count & (count - 1)) == 0) {
        const char **grown = arena_alloc(arena, (2 * count + 2) * sizeof *grown);

        if (!grown)
            return;
        for (size_t i = 0; i < count; i++)
            grown[i] = (*list)[i];
        *list = grown;
    }
    (*list)[count] = text;
}

const char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);

    int len = vasprintf(&text, format, arguments);

    va_end(arguments);
    if (len < 0) {
        arena->failed = true;
        return "";
    }

    const char *kept = arena_string(arena, span_bytes(text, (size_t)len));

    free(text);
    return kept ? kept : "";
}
