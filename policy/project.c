#include "policy/project.h"

#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folders.h"

static bool holds(const char *folder, const char *path)
{
    struct path real;

    return realpath(path, real.text) && path_within(real.text, folder);
}

bool folder_holds_home(const char *folder)
{
    const struct passwd *account = getpwuid(getuid());
    struct error ignored;
    struct path home;

    return strcmp(folder, "/") == 0 || (account && holds(folder, account->pw_dir)) ||
           (!result_failed(folder_home(&home, &ignored)) && holds(folder, home.text));
}

const char *project_folder_of(struct arena *arena, const char *folder)
{
    struct stat start;
    struct stat status;

    if (stat(folder, &start) < 0)
        return folder;
    for (const char *end = strchr(folder, '\0'); end && end > folder;
         end = memrchr(folder, '/', (size_t)(end - folder))) {
        const char *top = arena_printf(arena, "%.*s", (int)(end - folder), folder);

        /* Anyone can make /tmp/.git, and a repository of dotfiles is no project. */
        if (stat(top, &status) < 0 || status.st_uid != start.st_uid || status.st_mode & S_ISVTX)
            break;
        if (lstat(arena_printf(arena, "%s/.git", top), &status) == 0)
            return status.st_uid == start.st_uid && !folder_holds_home(top) ? top : folder;
    }
    return folder;
}
