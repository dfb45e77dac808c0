/* A linked worktree keeps its history in the main repository's git folder. So a volume that is one
 * implies a volume for that folder. */
#include "base/file.h"
#include "base/paths.h"
#include "policy/covers/treatment.h"
#include "policy/files/git_pointer.h"
#include "policy/files/sections.h"

enum {
    WORKTREES_MAX = 4096 /* of all volumes together */
};

static const char *from_folder(struct arena *arena, const char *folder, const char *path)
{
    return path[0] == '/' ? path : arena_printf(arena, "%s/%s", folder, path);
}

static const char *real_path(struct arena *arena, const char *path)
{
    struct path real;

    return arena_printf(arena, "%s", realpath(path, real.text) ? real.text : "");
}

/* Resolves "." and ".." by the text alone, as they will be in the guest. */
static const char *without_dots(struct arena *arena, const char *path)
{
    CLEANUP(buffer_free) struct buffer result = {0};

    for (struct span rest = span_of(path); rest.len;) {
        struct span name = span_split(&rest, '/');

        if (span_is(name, "..") && result.len)
            result.len = (size_t)((char *)memrchr(result.data, '/', result.len) - result.data);
        else if (name.len && !span_is(name, ".") && !span_is(name, ".."))
            buffer_printf(&result, "/%.*s", SPAN_FORMAT(name));
    }
    arena->failed |= result.failed;
    return arena_printf(arena, "%.*s", SPAN_FORMAT(buffer_span(&result)));
}

/* FOLDER, if the path is FOLDER/worktrees/NAME; else NULL. */
static const char *above_worktrees(struct arena *arena, const char *path)
{
    const char *last = strrchr(path, '/');
    struct span parent = span_bytes(path, last ? (size_t)(last - path) : 0);
    struct span ending = SPAN("/worktrees");

    if (parent.len <= ending.len || !span_ends_with(parent, ending))
        return NULL;
    return arena_string(arena, span_first(parent, parent.len - ending.len));
}

/* Anyone can write a `.git` file, so the repository must name the worktree too. Its folder is found
 * by its place and not by `commondir`, which could name any folder. */
static bool find_git_folder(struct arena *arena, const struct volume *worktree,
                            struct volume *implied)
{
    const char *dot_git = arena_printf(arena, "%s/.git", worktree->source);
    const char *pointer = git_pointer_read(arena, dot_git, SPAN("gitdir: "));

    if (!pointer)
        return false;

    const char *own = real_path(arena, from_folder(arena, worktree->source, pointer));
    const char *back = git_pointer_read(arena, arena_printf(arena, "%s/gitdir", own), SPAN(""));

    *implied = *worktree;
    implied->is_implied = true;
    implied->escapes_folder = false;
    implied->source = above_worktrees(arena, own);
    implied->target =
        above_worktrees(arena, without_dots(arena, from_folder(arena, worktree->target, pointer)));
    return back && strcmp(real_path(arena, from_folder(arena, own, back)), dot_git) == 0 &&
           implied->source && implied->target &&
           is_git_folder(span_of(implied->source), &own_files_probe);
}

/* The volume through which the guest finds the folder at that path already, or NULL. */
static struct volume *provider_of(struct machine_spec *machine, const struct volume *implied)
{
    for (size_t i = 0; i < machine->volume_count; i++) {
        const char *in_guest = path_within(implied->target, machine->volumes[i].target);
        const char *on_host = path_within(implied->source, machine->volumes[i].source);

        if (in_guest && on_host && strcmp(in_guest, on_host) == 0)
            return &machine->volumes[i];
    }
    return NULL;
}

/* Why the volume cannot be added, or NULL. */
static const char *obstacle(const struct sandbox_request *request, const struct host_config *config,
                            const struct machine_spec *machine, const struct volume *implied)
{
    const struct tenant *tenant =
        request->tenant ? host_config_tenant(config, request->tenant) : NULL;

    if (request->tenant && (!tenant || !ceiling_grants_folder(&tenant->ceiling, implied->source)))
        return "is not granted to this tenant";
    for (size_t i = 0; i < config->ceiling_count; i++)
        if (config->ceilings[i].limits_volumes &&
            !ceiling_grants_folder(&config->ceilings[i], implied->source))
            return "lies outside the folders that the ceiling allows as volumes";
    if (machine->volume_count == VOLUMES_MAX)
        return "would be one volume too many";
    for (size_t i = 0; i < machine->volume_count; i++)
        if (path_within(implied->target, machine->volumes[i].target))
            return "would lie within another volume in the guest";
    return texts_contain(machine->tmpfs_targets, span_of(implied->target))
               ? "would lie at the place of a tmpfs"
               : NULL;
}

void add_implied_volumes(const struct sandbox_request *request, const struct host_config *config,
                         struct sandbox *sandbox)
{
    struct machine_spec *machine = &sandbox->machine;
    struct arena *arena = &sandbox->arena;
    size_t written_count = machine->volume_count;

    for (size_t i = 0; i < written_count; i++) {
        struct volume implied;

        if (!find_git_folder(arena, &machine->volumes[i], &implied))
            continue;

        struct volume *provider = provider_of(machine, &implied);
        const char *why = provider ? NULL : obstacle(request, config, machine, &implied);

        /* Of two worktrees of one repository, a private one must not commit to the host. */
        if (provider && provider->is_implied && (provider->is_read_only || implied.is_private))
            *provider = implied;
        else if (why)
            texts_add(arena, &machine->warnings,
                      arena_printf(arena,
                                   "git will not work in %s: it is a linked worktree, and its "
                                   "repository, %s, %s",
                                   machine->volumes[i].target, implied.source, why));
        else if (!provider)
            machine->volumes[machine->volume_count++] = implied;
    }
}

const char **machine_worktree_paths(const struct machine_spec *machine, struct arena *arena)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const char **paths = NULL;
    size_t count = 0;

    for (size_t i = 0; i < machine->volume_count; i++) {
        const struct volume *volume = &machine->volumes[i];
        const char *below = is_git_folder(span_of(volume->source), &own_files_probe)
                                ? "worktrees"
                                : ".git/worktrees";
        const char *folder = arena_printf(&scratch, "%s/%s", volume->source, below);

        TEXTS_FOREACH (name, folder_list(&scratch, folder)) {
            if (++count > WORKTREES_MAX)
                break;

            const char *in_guest = arena_printf(&scratch, "%s/%s/%s", volume->target, below, name);
            const char *back = git_pointer_read(
                &scratch, arena_printf(&scratch, "%s/%s/gitdir", folder, name), SPAN(""));

            if (back && span_ends_with(span_of(back), SPAN("/.git")))
                texts_add(
                    arena, &paths,
                    arena_printf(arena, "%s",
                                 without_dots(&scratch, from_folder(&scratch, in_guest, back))));
        }
    }
    arena->failed |= scratch.failed;
    return paths;
}
