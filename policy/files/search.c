/* A user knows what the current folder holds, but may never have looked at those above it. So a
 * file from there counts only if nobody else could have put it there or changed it. */
#include "policy/files/search.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include "policy/files/sections.h"

const char *const sandboxfile_names[] = {"Sandboxfile", "Sandboxfile.yaml", "Sandboxfile.yml",
                                         NULL};

const char *folder_above(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');

    if (!slash || !slash[1])
        return NULL;
    return slash == path ? "/" : arena_printf(arena, "%.*s", (int)(slash - path), path);
}

const char *path_in_folder(struct arena *arena, const char *folder, const char *name)
{
    return arena_printf(arena, "%s/%s", strcmp(folder, "/") ? folder : "", name);
}

/* Many systems give each user a group of the same name, and let that group write to new files. */
static bool is_own_group(gid_t id)
{
    const struct passwd *user = getpwuid(geteuid());
    const struct group *group = user && user->pw_gid == id ? getgrgid(id) : NULL;

    if (!group || strcmp(group->gr_name, user->pw_name) != 0)
        return false;
    TEXTS_FOREACH (member, group->gr_mem)
        if (strcmp(member, user->pw_name) != 0)
            return false;
    return true;
}

static bool others_can_write(const struct stat *status)
{
    return status->st_mode & S_IWOTH ||
           (status->st_mode & S_IWGRP && !is_own_group(status->st_gid));
}

static const char *doubt_about_file_above(const char *folder, const char *path)
{
    struct stat place;
    struct stat link;
    struct stat file;

    if (stat(folder, &place) < 0 || lstat(path, &link) < 0 || stat(path, &file) < 0 ||
        !S_ISREG(file.st_mode))
        return "it is no regular file";
    if (link.st_uid != geteuid() || file.st_uid != geteuid())
        return "it belongs to another user";
    if ((place.st_uid != geteuid() && place.st_uid != 0) || others_can_write(&place))
        return "other users can write to its folder";
    return others_can_write(&file) ? "other users can change it" : NULL;
}

/* Another user's project is fine here, as under sudo, but not what a stranger has left in /tmp. */
static const char *doubt_about_file_here(const char *name)
{
    struct stat place;
    struct stat file;

    if (stat(".", &place) < 0 || lstat(name, &file) < 0 || !(place.st_mode & S_IWOTH) ||
        file.st_uid == geteuid() || file.st_uid == place.st_uid || file.st_uid == 0)
        return NULL;
    return "it belongs to another user, and anyone can write to this folder";
}

/* Two of the names in one folder are an error. If one name came first, a wrapped command could put
 * its own file before the user's. */
static struct result look_here(struct found_sandboxfile *found, struct error *err)
{
    TEXTS_FOREACH (name, sandboxfile_names) {
        if (access(name, F_OK) < 0)
            continue;
        if (found->name)
            return error_usage(err,
                               "this folder has both %s and %s; remove one, or name one with -f",
                               found->name, name);
        found->name = name;
        found->doubt = doubt_about_file_here(name);
    }
    return RESULT_OK;
}

static void look_in(const char *folder, struct arena *arena, struct found_sandboxfile *found)
{
    TEXTS_FOREACH (name, sandboxfile_names) {
        const char *path = path_in_folder(arena, folder, name);

        if (access(path, F_OK) < 0)
            continue;
        found->doubt = found->name ? arena_printf(arena, "%s lies beside it", found->name)
                                   : doubt_about_file_above(folder, path);
        found->name = path;
    }
}

struct result sandboxfile_search(struct arena *arena, struct found_sandboxfile *found,
                                 struct error *err)
{
    *found = (struct found_sandboxfile){0};
    TRY(look_here(found, err));

    AUTO_FREE char *here = found->name ? NULL : getcwd(NULL, 0);

    for (const char *folder = here;
         folder && !found->name && (folder = folder_above(arena, folder));)
        look_in(folder, arena, found);
    if (here && found->name)
        found->start = arena_printf(arena, "%s", here);
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}
