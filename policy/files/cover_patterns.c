/* Makes a pattern of `hide` or `expose` absolute, in the form of covers/path_pattern.h. */
#include "base/paths.h"
#include "policy/covers/path_pattern.h"
#include "policy/files/sections.h"

/* `names` is the part of the pattern that follows `folder`. */
static struct result add_pattern(struct reader *reader, const struct node *item, const char *folder,
                                 const char *names, const char ***patterns)
{
    CLEANUP(buffer_free) struct buffer written = {0};
    CLEANUP(buffer_free) struct buffer pattern = {0};
    size_t count = 0;

    path_pattern_quote(&written, span_of(folder));
    buffer_printf(&written, "/%s", names);
    for (struct span rest = buffer_span(&written); rest.len;) {
        struct span name = span_split(&rest, '/');

        if (!name.len || span_is(name, "."))
            continue;
        if (span_is(name, ".."))
            return node_error(item, reader->err,
                              "this pattern has '..' after a wildcard or a missing folder; write "
                              "the path without it");
        if (++count > PATH_PATTERN_NAMES_MAX || name.len > 2 * (size_t)NAME_MAX)
            return node_error(item, reader->err,
                              "a pattern has at most %d names from the root on, each of at most %d "
                              "characters; shorten it",
                              PATH_PATTERN_NAMES_MAX, 2 * NAME_MAX);
        buffer_printf(&pattern, "/%.*s", SPAN_FORMAT(name));
    }
    if (written.failed || pattern.failed)
        return error_no_memory(reader->err);
    if (!texts_contain(*patterns, buffer_span(&pattern)))
        texts_add(reader->arena, patterns,
                  arena_printf(reader->arena, "%s", buffer_text(&pattern)));
    return RESULT_OK;
}

/* Follows the links in as much of the literal start as exists, since paths are matched without. */
static struct result add_anchored(struct reader *reader, const struct node *item,
                                  const char ***patterns)
{
    const char *text = item->text;
    size_t len = strcspn(text, "*?[\\");
    const char *folder;
    struct path real;

    for (;; len--) {
        while (len && text[len - 1] != '/')
            len--;
        TRY(resolve_path(reader, arena_printf(reader->arena, "%.*s", (int)len, text), &folder));
        if (realpath(folder, real.text))
            return add_pattern(reader, item, real.text, text + len, patterns);
        if (len == 0 || (len == strlen("~/") && text[0] == '~'))
            return add_pattern(reader, item, folder, text + len, patterns);
    }
}

static bool holds_at_any_depth(const char *text)
{
    const char *slash = strchr(text, '/');

    return !slash || !slash[1] || strncmp(text, "**/", 3) == 0;
}

struct result read_cover_pattern(struct reader *reader, const struct node *item,
                                 const struct machine_spec *machine, const char ***patterns)
{
    if (!holds_at_any_depth(item->text))
        return add_anchored(reader, item, patterns);

    const char *names = strncmp(item->text, "**/", 3) == 0
                            ? item->text
                            : arena_printf(reader->arena, "**/%s", item->text);
    bool matches_above = path_pattern_match(names, reader->folder).matches;

    for (size_t i = 0; i < machine->volume_count; i++)
        matches_above |= path_pattern_match(names, machine->volumes[i].source).matches;
    if (!matches_above)
        return add_pattern(reader, item, "", names, patterns);
    /* "*test*" is not meant to match all of a project that happens to lie in ~/tests. */
    TRY(add_pattern(reader, item, reader->folder, names, patterns));
    for (size_t i = 0; i < machine->volume_count; i++)
        if (!path_within(machine->volumes[i].source, reader->folder))
            TRY(add_pattern(reader, item, machine->volumes[i].source, names, patterns));
    return RESULT_OK;
}
