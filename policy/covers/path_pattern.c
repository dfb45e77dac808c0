/* Matches name by name. All places in the pattern are followed at once, so no pattern is slow. */
#include "policy/covers/path_pattern.h"

#include <fnmatch.h>
#include <limits.h>

struct pattern_names {
    struct span names[PATH_PATTERN_NAMES_MAX];
    size_t count;
    uint64_t any_depth; /* a bit for each `**` */
};

static bool split(const char *pattern, struct pattern_names *out)
{
    out->count = 0;
    out->any_depth = 0;
    for (struct span rest = span_of(pattern); rest.len;) {
        struct span name = span_split(&rest, '/');

        if (!name.len)
            continue;
        if (out->count == PATH_PATTERN_NAMES_MAX)
            return false;
        out->any_depth |= (uint64_t)span_is(name, "**") << out->count;
        out->names[out->count++] = name;
    }
    return true;
}

/* `**` may stand for nothing. */
static uint64_t skip_any_depth(const struct pattern_names *pattern, uint64_t places)
{
    for (size_t i = 0; i < pattern->count; i++)
        places |= (places & pattern->any_depth & 1ULL << i) << 1;
    return places;
}

static bool name_matches(struct span glob, struct span name)
{
    char glob_text[2 * NAME_MAX + 1];
    char name_text[NAME_MAX + 1];

    return span_to_string(glob, glob_text, sizeof glob_text) &&
           span_to_string(name, name_text, sizeof name_text) &&
           fnmatch(glob_text, name_text, 0) == 0;
}

struct path_match path_pattern_match(const char *pattern, const char *path)
{
    struct pattern_names globs;
    struct path_match match = {0};

    if (!split(pattern, &globs))
        return match;
    match.progress = skip_any_depth(&globs, 1);
    for (struct span rest = span_of(path); rest.len && match.progress && !match.matches;) {
        struct span name = span_split(&rest, '/');
        uint64_t advanced = 0;

        if (!name.len)
            continue;
        for (size_t i = 0; i < globs.count; i++)
            if (match.progress & ~globs.any_depth & 1ULL << i && name_matches(globs.names[i], name))
                advanced |= 2ULL << i;
        match.leads_on = advanced;
        match.progress = skip_any_depth(&globs, advanced | (match.progress & globs.any_depth));
        match.matches = match.progress >> globs.count & 1;
    }
    return match;
}

void path_pattern_quote(struct buffer *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (strchr("*?[\\", text.data[i]))
            buffer_add(out, SPAN("\\"));
        buffer_add(out, span_bytes(text.data + i, 1));
    }
}
