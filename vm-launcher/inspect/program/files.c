#include "vm-launcher/inspect/program/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

enum {
    LINKS_MAX = 40 /* as in Linux */
};

mode_t type_at(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

const char *folder_of(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');

    return arena_printf(arena, "%.*s", slash ? (int)(slash - path) : 0, path);
}

bool is_within_any(const char *path, const char *const *folders)
{
    TEXTS_FOREACH (folder, folders)
        if (path_within(path, folder))
            return true;
    return false;
}

static void go_up(struct path *path)
{
    char *slash = strrchr(path->text, '/');

    if (slash)
        *slash = '\0';
}

const char *resolve_links(struct arena *arena, const char *folder, struct span path,
                          const char ***links)
{
    struct span rest = span_of(arena_printf(
        arena, "%s/%.*s", span_starts_with(path, SPAN("/")) ? "" : folder, SPAN_FORMAT(path)));
    struct path done = {.text = ""};
    struct path target;

    for (size_t link_count = 0; rest.len;) {
        struct span name = span_split(&rest, '/');
        size_t len = strlen(done.text);

        if (span_is(name, ".."))
            go_up(&done);
        if (!name.len || span_is(name, ".") || span_is(name, ".."))
            continue;
        done.text[len] = '/';
        if (len + 2 >= sizeof done.text ||
            !span_to_string(name, done.text + len + 1, sizeof done.text - len - 1))
            return NULL;

        ssize_t target_len = readlink(done.text, target.text, sizeof target.text);

        if (target_len <= 0)
            continue;
        if (++link_count > LINKS_MAX)
            return NULL;
        if (links)
            texts_add(arena, links, arena_printf(arena, "%s", done.text));
        done.text[target.text[0] == '/' ? 0 : len] = '\0';
        rest = span_of(
            arena_printf(arena, "%.*s/%.*s", (int)target_len, target.text, SPAN_FORMAT(rest)));
    }
    return arena->failed ? NULL : arena_printf(arena, "%s", *done.text ? done.text : "/");
}

bool read_start(const char *path, size_t max, struct buffer *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;

    size_t left = ((uint64_t)status.st_size < max ? (size_t)status.st_size : max) + 1;

    for (ssize_t got = 1; left && got; left -= (size_t)got, out->len += (size_t)got) {
        char *room = buffer_reserve(out, left);

        if (!room || (got = read(fd, room, left)) < 0)
            return false;
    }
    return true;
}

const char **list_paths(struct arena *arena, const char *folder, size_t max)
{
    DIR *entries = opendir(folder);
    const char **paths = NULL;

    if (!entries)
        return NULL;
    for (const struct dirent *entry; max && (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            texts_add(arena, &paths, arena_printf(arena, "%s/%s", folder, entry->d_name));
            max--;
        }
    closedir(entries);
    return paths;
}
