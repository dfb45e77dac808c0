/* git takes any folder with a HEAD and objects for a repository, and obeys the settings in it
 * (gitrepository-layout(5)). So a sandbox may complete such a folder only where its settings and
 * hooks are shadowed. */
#include "policy/covers/git_layout.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/texts.h"

/* The host's git writes its settings to a lock file first. */
static const char *const config_files[] = {"config", "config.lock", "config.worktree",
                                           "config.worktree.lock", NULL};
/* The first three lead git to other folders. Older versions of git evaluate the last. */
static const char *const steering_files[] = {"commondir", "gitdir", "alternates", "BISECT_NAMES",
                                             NULL};
/* An unfinished rebase holds commands and the name of a merge program. */
static const char *const program_folders[] = {"hooks", "rebase-merge", "rebase-apply", "sequencer",
                                              NULL};

enum {
    PROBED_NAME_MAX = 32
};

enum git_area {
    AREA_OUTSIDE,
    AREA_INTERNAL,
    AREA_REFS, /* where names are those of branches, and `config` is as good as any */
};

struct git_walk {
    const struct host_probe *probe;
    enum git_area area;
    struct span folder;   /* the path so far */
    struct span names[2]; /* of that folder, and of the one above it */
};

static bool has(const struct git_walk *walk, const char *name)
{
    return walk->probe->has(walk->folder, name, walk->probe->context);
}

bool is_git_folder(struct span folder, const struct host_probe *probe)
{
    const struct git_walk walk = {.probe = probe, .folder = folder};

    return has(&walk, "HEAD") && (has(&walk, "objects") || has(&walk, "commondir"));
}

static bool is_object_source(struct span name)
{
    return span_is_nocase(name, "objects") || span_is_nocase(name, "commondir");
}

static bool can_matter(struct span name)
{
    return span_is_nocase(name, "HEAD") || is_object_source(name) ||
           texts_contain_nocase(config_files, name) || texts_contain_nocase(steering_files, name) ||
           texts_contain_nocase(program_folders, name);
}

/* Among refs, only logs/ and a remote's folder have a HEAD. */
static bool may_have_head(const struct git_walk *walk)
{
    return walk->area == AREA_REFS &&
           (span_is(walk->names[0], "logs") || span_is(walk->names[1], "remotes"));
}

/* Where the names alone decide, two sandboxes cannot each add a half at the same moment. */
static bool could_complete_repository(const struct git_walk *walk, struct span name, mode_t type)
{
    if (is_object_source(name))
        return may_have_head(walk) || has(walk, "HEAD");
    if (span_is(name, "HEAD"))
        return (!S_ISDIR(type) && !may_have_head(walk)) || has(walk, "objects") ||
               has(walk, "commondir");
    /* `head` is HEAD only where the file system ignores case, and so finds these in capitals. */
    return span_is_nocase(name, "HEAD") && (has(walk, "OBJECTS") || has(walk, "COMMONDIR"));
}

static void add_role(struct git_walk *walk, struct span name, mode_t type, struct git_role *role)
{
    if (span_is_nocase(name, ".git")) {
        role->is_run |= !S_ISDIR(type); /* a file or a link names the real folder */
        walk->area = AREA_INTERNAL;
    } else if (walk->area != AREA_INTERNAL) {
        role->is_run |= could_complete_repository(walk, name, type);
    } else if (texts_contain_nocase(program_folders, name)) {
        role->is_run = true;
    } else if (!S_ISDIR(type)) {
        role->is_config = texts_contain_nocase(config_files, name);
        role->is_run |= role->is_config || texts_contain_nocase(steering_files, name);
    } else if (span_is(name, "refs") || span_is(name, "logs")) {
        walk->area = AREA_REFS;
    }
}

static bool needs_probing(const char *path, mode_t type)
{
    for (struct span rest = span_of(path); rest.len;)
        if (can_matter(span_split(&rest, '/')))
            return true;
    return S_ISDIR(type) || S_ISLNK(type);
}

struct git_role git_role_of(const char *path, mode_t type, const struct host_probe *probe)
{
    struct git_walk walk = {.probe = probe, .folder = span_bytes(path, 0)};
    struct git_role role = {0};
    bool probes = needs_probing(path, type);

    for (struct span rest = span_after(span_of(path), 1); rest.len;) {
        struct span name = span_split(&rest, '/');

        if (probes && walk.area != AREA_INTERNAL && is_git_folder(walk.folder, probe)) {
            walk.area = AREA_INTERNAL;
            role.is_anchor = !rest.len && (span_is_nocase(name, "HEAD") || is_object_source(name));
        }
        /* A probe could not reach this deep, and would find nothing. */
        role.is_run |= walk.folder.len + PROBED_NAME_MAX >= PATH_MAX && can_matter(name);
        add_role(&walk, name, rest.len ? S_IFDIR : type, &role);
        walk.folder.len = (size_t)(name.data - path) + name.len;
        walk.names[1] = walk.names[0];
        walk.names[0] = name;
    }
    role.is_internal = walk.area != AREA_OUTSIDE;
    /* The host's git would write through a link, to any file of the user's. */
    role.is_run |= role.is_internal && S_ISLNK(type);
    return role;
}
