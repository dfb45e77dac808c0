#include "vm-launcher/inspect/program/git_folders.h"

#include <sys/stat.h>

#include "policy/covers/treatment.h"
#include "vm-launcher/inspect/program/files.h"

/* Where `folder`/`name` leads. If that is a file, the folder that it names after `prefix`. */
static const char *follow(struct arena *arena, const char *folder, const char *name,
                          struct span prefix, const char ***links)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *path = resolve_links(arena, folder, span_of(name), links);

    if (!path || !read_start(path, PATH_MAX, &text))
        return path && S_ISDIR(type_at(path)) ? path : NULL;

    struct span named = span_after(buffer_span(&text), prefix.len);

    while (span_ends_with(named, SPAN("\n")) || span_ends_with(named, SPAN("\r")))
        named.len--;
    return named.len && span_starts_with(buffer_span(&text), prefix)
               ? resolve_links(arena, folder, named, links)
               : NULL;
}

bool git_folders_at(struct arena *arena, const char *folder, struct git_folders *found)
{
    *found = (struct git_folders){.work_tree = folder};
    found->own = follow(arena, folder, ".git", SPAN("gitdir: "), &found->links);
    if (!found->own) {
        if (!span_ends_with(span_of(folder), SPAN("/.git")) &&
            !is_git_folder(span_of(folder), &own_files_probe))
            return false;
        found->own = folder;
        found->work_tree =
            span_ends_with(span_of(folder), SPAN("/.git")) ? folder_of(arena, folder) : NULL;
    }
    found->common = follow(arena, found->own, "commondir", SPAN(""), &found->links);
    if (!found->common)
        found->common = found->own;
    return true;
}

bool git_folders_above(struct arena *arena, const char *path, struct git_folders *found)
{
    while (*path) {
        path = folder_of(arena, path);
        if (type_at(arena_printf(arena, "%s/.git", path)))
            return git_folders_at(arena, path, found) && found->work_tree;
    }
    return false;
}
