/* Finds keyweir's state, cache and configuration folders, as the XDG specification says. */
#include "base/folders.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *variable;
    const char *below_home;
} xdg_folders[] = {
    [FOLDER_STATE] = {.variable = "XDG_STATE_HOME", .below_home = ".local/state"},
    [FOLDER_CACHE] = {.variable = "XDG_CACHE_HOME", .below_home = ".cache"},
    [FOLDER_CONFIG] = {.variable = "XDG_CONFIG_HOME", .below_home = ".config"},
};

struct result folder_home(struct path *path, struct error *err)
{
    const char *home = getenv("HOME");

    if (!home || !*home) {
        const struct passwd *user = getpwuid(getuid());

        if (!user)
            return error_usage(err, "cannot tell your home folder; set HOME");
        home = user->pw_dir;
    }
    return path_format(path, err, "%s", home);
}

static struct result folder_root(enum folder folder, struct path *path, struct error *err)
{
    const char *chosen = folder == FOLDER_STATE ? getenv("KEYWEIR_STATE_DIR") : NULL;
    const char *xdg = getenv(xdg_folders[folder].variable);

    if (chosen && *chosen)
        return path_format(path, err, "%s", chosen);
    if (xdg && xdg[0] == '/')
        return path_format(path, err, "%s/keyweir", xdg);
    TRY(folder_home(path, err));
    return path_format(path, err, "%s/%s/keyweir", path->text, xdg_folders[folder].below_home);
}

struct result folder_path(enum folder folder, const char *below, struct path *path,
                          struct error *err)
{
    TRY(folder_root(folder, path, err));
    return *below ? path_format(path, err, "%s/%s", path->text, below) : RESULT_OK;
}

struct result folder_ensure(enum folder folder, const char *below, struct path *path,
                            struct error *err)
{
    TRY(folder_path(folder, below, path, err));
    return folder_make(path->text, 0700, err);
}
