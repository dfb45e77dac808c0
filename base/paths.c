/* Builds paths, makes and lists folders, and finds programs. */
#include "base/paths.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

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
    static char *folder;

    if (!folder) {
        struct path self = {0};

        /* The link ends in " (deleted)" after an upgrade, which dirname() drops with the name. */
        if (readlink("/proc/self/exe", self.text, sizeof self.text - 1) < 0)
            return error_errno(err, "cannot find keyweir's own program file");
        if (!(folder = strdup(dirname(self.text))))
            return error_no_memory(err);
    }
    return path_format(path, err, "%s/%s", folder, name);
}

bool path_find_program(const char *name, struct path *path)
{
    const char *const lists[] = {getenv("PATH"), "/usr/bin:/usr/sbin:/sbin"};
    struct error ignored;

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (struct span rest = span_of(lists[i]); rest.len;) {
            struct span folder = span_split(&rest, ':');

            if (span_starts_with(folder, SPAN("/")) &&
                !result_failed(path_format(path, &ignored, "%.*s/%s", SPAN_FORMAT(folder), name)) &&
                access(path->text, X_OK) == 0)
                return true;
        }
    return false;
}

const char *path_within(const char *path, const char *folder)
{
    size_t len = strcmp(folder, "/") == 0 ? 0 : strlen(folder);

    return strncmp(path, folder, len) == 0 && (path[len] == '/' || !path[len]) ? path + len : NULL;
}

const char **folder_list(struct arena *arena, const char *path)
{
    const char **names = NULL;
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            texts_add(arena, &names, arena_printf(arena, "%s", entries[i]->d_name));
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return names;
}
