#include "base/folders.h"

#include <errno.h>
#include <libgen.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    const char *variable;
    const char *below_home;
} xdg_folders[] = {
    [FOLDER_STATE] = {"XDG_STATE_HOME", ".local/state"},
    [FOLDER_CACHE] = {"XDG_CACHE_HOME", ".cache"},
    [FOLDER_CONFIG] = {"XDG_CONFIG_HOME", ".config"},
};

struct result path_format(struct path *path, struct error *err, const char *format, ...)
{
    struct path fresh;
    va_list arguments;

    va_start(arguments, format);
    int len = vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);

    if (len < 0 || (size_t)len >= sizeof fresh.text)
        return error_usage(err, "the path %.60s... is longer than %d bytes", fresh.text, PATH_MAX);
    memcpy(path->text, fresh.text, (size_t)len + 1);
    return RESULT_OK;
}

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

struct result folder_make(const char *path, mode_t mode, struct error *err)
{
    struct path part;

    TRY(path_format(&part, err, "%s/", path));
    for (char *slash = part.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(part.text, mode) < 0 && errno != EEXIST)
            return error_errno(err, "cannot make the folder %s", part.text);
        *slash = '/';
    }
    return RESULT_OK;
}

struct result path_beside_program(const char *name, struct path *path, struct error *err)
{
    struct path self = {0};

    if (readlink("/proc/self/exe", self.text, sizeof self.text - 1) < 0)
        return error_errno(err, "cannot find keyweir's own program file");
    return path_format(path, err, "%s/%s", dirname(self.text), name);
}
