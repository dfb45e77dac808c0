/* Resolves a path one part at a time, with readlink(). */
#include "base/path_trace.h"

#include <errno.h>

#include "base/paths.h"

enum {
    LINKS_MAX = 40 /* as in Linux */
};

struct trace trace_path(struct arena *arena, const char *path)
{
    struct trace trace = {.end = ""};
    struct span rest = span_of(path);
    struct path text;

    if (path[0] != '/') {
        if (!getcwd(text.text, sizeof text.text))
            return trace;
        rest = span_of(arena_printf(arena, "%s/%s", text.text, path));
    }
    while (rest.len && !arena->failed) {
        struct span name = span_split(&rest, '/');
        const char *folder = trace.end;

        if (span_is(name, "..") && *folder)
            trace.end = arena_printf(arena, "%.*s", (int)(strrchr(folder, '/') - folder), folder);
        if (!name.len || span_is(name, ".") || span_is(name, ".."))
            continue;
        if (*folder)
            texts_add(arena, &trace.folders, folder);
        trace.end = arena_printf(arena, "%s/%.*s", folder, SPAN_FORMAT(name));

        ssize_t len = readlink(trace.end, text.text, sizeof text.text);

        if (len < 0 && errno == EINVAL) /* it is there, and is no link */
            continue;
        if (len <= 0 || texts_count(trace.links) == LINKS_MAX) {
            trace.is_missing = len < 0 && errno == ENOENT;
            trace.is_cut_short = rest.len;
            return trace;
        }
        texts_add(arena, &trace.links, trace.end);
        trace.end = text.text[0] == '/' ? "" : folder;
        rest = span_of(arena_printf(arena, "%.*s/%.*s", (int)len, text.text, SPAN_FORMAT(rest)));
    }
    if (!*trace.end)
        trace.end = "/";
    trace.exists = !arena->failed && stat(trace.end, &trace.status) == 0;
    return trace;
}
