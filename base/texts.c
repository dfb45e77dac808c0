/* Searches and builds lists of strings. */
#include "base/texts.h"

#include <stdarg.h>
#include <stdio.h>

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
        if ((text.len == 0 || *item == *text.data) && span_is(text, item))
            return true;
    return false;
}

bool texts_contain_nocase(const char *const *list, struct span text)
{
    TEXTS_FOREACH (item, list)
        if ((text.len == 0 || ascii_lower(*item) == ascii_lower(*text.data)) &&
            span_is_nocase(text, item))
            return true;
    return false;
}

void texts_add(struct arena *arena, const char ***list, const char *text)
{
    size_t count = texts_count(*list);

    /* A list has room for the next power of two, so its count tells when it is full. */
    if (!*list || (count & (count - 1)) == 0) {
        const char **grown = arena_alloc(arena, (2 * count + 2) * sizeof *grown);

        if (!grown)
            return;
        for (size_t i = 0; *list && i < count; i++)
            grown[i] = (*list)[i];
        *list = grown;
    }
    (*list)[count] = text;
}

const char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_list again;

    /* Straight into the arena, so that no other memory holds a copy of what may be a secret. */
    va_start(arguments, format);
    va_copy(again, arguments);

    int len = vsnprintf(NULL, 0, format, arguments);
    char *text = len < 0 ? NULL : arena_alloc(arena, (size_t)len + 1);

    if (text)
        vsnprintf(text, (size_t)len + 1, format, again);
    else
        arena->failed = true;
    va_end(again);
    va_end(arguments);
    return text ? text : "";
}

void texts_encode(struct buffer *out, const char *const *list)
{
    buffer_add_number(out, texts_count(list), 4);
    TEXTS_FOREACH (text, list)
        buffer_add_string(out, text);
}

const char **texts_take(struct cursor *in, struct arena *arena)
{
    const char **list = NULL;

    for (uint32_t count = cursor_u32(in); count && !in->failed; count--)
        texts_add(arena, &list, cursor_string(in));
    return list;
}
