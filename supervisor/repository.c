/* Finds a repository's folders, and has keyweir-parse read its index. */
#include "supervisor/repository.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "parsers/git_index.h"

/* Returns -1 for what is missing, or is no regular file. */
static int open_if_file(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode)
               ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
               : -1;
}

/* A linked work tree has files that name another folder, after `prefix`. Returns that folder, or
 * NULL if `folder`/`name` is no such file. */
static const char *follow(struct arena *arena, const char *folder, const char *name,
                          struct span prefix)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    AUTO_CLOSE int fd = open_if_file(arena_printf(arena, "%s/%s", folder, name));
    struct error ignored;

    if (fd < 0 || result_failed(fd_read_all(fd, name, PATH_MAX, &text, &ignored)) ||
        text.len <= prefix.len || !span_starts_with(buffer_span(&text), prefix))
        return NULL;

    struct span rest = span_after(buffer_span(&text), prefix.len);
    bool is_absolute = rest.data[0] == '/';
    struct span line = span_split(&rest, '\n');

    return arena_printf(arena, "%s/%.*s", is_absolute ? "" : folder, SPAN_FORMAT(line));
}

bool repository_find(struct arena *arena, const char *path, struct repository *repository)
{
    for (const char *end = strchr(path, '\0'); end;
         end = memrchr(path, '/', (size_t)(end - path))) {
        const char *folder = arena_printf(arena, "%.*s", (int)(end - path), path);
        const char *linked = follow(arena, folder, ".git", SPAN("gitdir: "));
        const char *own = linked ? linked : arena_printf(arena, "%s/.git", folder);

        if (access(arena_printf(arena, "%s/HEAD", own), F_OK) == 0) {
            const char *common = follow(arena, own, "commondir", SPAN(""));

            *repository = (struct repository){
                .work_tree = folder, .git_folder = own, .common_folder = common ? common : own};
            return true;
        }
    }
    return false;
}

struct result repository_tracked(struct arena *arena, const struct repository *repository,
                                 const char *path, const char ***files, struct error *err)
{
    const char **tracked = NULL;

    *files = NULL;
    if (strcmp(path, repository->work_tree) == 0)
        return RESULT_OK;
    TEXTS_FOREACH (name, folder_list(arena, repository->git_folder)) {
        /* With core.splitIndex, most entries are in a second file. */
        if (strcmp(name, "index") != 0 && !span_starts_with(span_of(name), SPAN("sharedindex.")))
            continue;

        const char *index = arena_printf(arena, "%s/%s", repository->git_folder, name);
        AUTO_CLOSE int fd = open_if_file(index);

        if (fd >= 0)
            TRY(git_index_list(fd, index, path + strlen(repository->work_tree) + 1, arena, &tracked,
                               err));
    }
    TEXTS_FOREACH (name, tracked)
        texts_add(arena, files, arena_printf(arena, "%s/%s", repository->work_tree, name));
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}
