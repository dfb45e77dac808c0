#include "policy/covers/side_files.h"

#include <stdio.h>

/* What is put around the owner's name. A '?' in the ending stands for any character. */
static const struct side_form {
    const char *ending;
    char start;        /* or 0 */
    bool shares_start; /* vim adds no dot to a name that starts with one */
} forms[] = {
    {.ending = "~"},
    {.ending = ".~?~"},
    {.ending = ".~??~"},
    {.ending = ".bak"},
    {.ending = ".backup"},
    {.ending = ".old"},
    {.ending = ".orig"},
    {.ending = ".save"},
    {.ending = "-wal"},
    {.ending = "-shm"},
    {.ending = "-journal"},
    {.ending = ".wal"},
    {.start = '#', .ending = "#"},
    {.start = '.', .ending = ".kate-swp"},
    {.start = '.', .ending = ".sw?"},
    {.start = '.', .ending = ".sw?", .shares_start = true},
    {.start = '.', .ending = ".un~"},
    {.start = '.', .ending = ".un~", .shares_start = true},
};

/* Empty if the name has not that form. */
static struct span owner_name(struct span name, const struct side_form *form)
{
    if (!name.len || (form->start && name.data[0] != form->start))
        return SPAN("");
    for (size_t left = strlen(form->ending); left; name.len--) {
        char wanted = form->ending[--left];

        if (!name.len || (wanted != '?' && wanted != name.data[name.len - 1]))
            return SPAN("");
    }
    return span_after(name, form->start && !form->shares_start);
}

bool is_side_file(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (owner_name(name, &forms[i]).len)
            return true;
    return false;
}

bool side_file_next_owner(const char *path, size_t *cursor, struct path *owner)
{
    struct span name = span_of(basename(path));

    while (*cursor < COUNT_OF(forms)) {
        struct span found = owner_name(name, &forms[(*cursor)++]);

        if (found.len &&
            (size_t)snprintf(owner->text, sizeof owner->text, "%.*s%.*s", (int)(name.data - path),
                             path, SPAN_FORMAT(found)) < sizeof owner->text)
            return true;
    }
    return false;
}
