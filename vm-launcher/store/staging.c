#include "vm-launcher/store/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/child.h"
#include "base/file.h"
#include "base/texts.h"

bool remove_tree(const char *path)
{
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    int failure = tree ? 0 : errno;

    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_D) /* a read-only folder cannot be emptied */
            chmod(entry->fts_path, S_IRWXU);
        else if (remove(entry->fts_path) < 0 && errno != ENOENT)
            failure = errno;
    if (tree)
        fts_close(tree);
    errno = failure;
    return !failure;
}

struct result staging_open(struct staging_dir *staging, const char *parent, const char *name,
                           struct error *err)
{
    struct path lock;

    TRY(path_format(&staging->path, err, "%s/.%s", parent, name));
    TRY(path_format(&lock, err, "%s.lock", staging->path.text));
    if ((staging->lock = open(lock.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return error_errno(err, "cannot write in %s", parent);
    if (flock(staging->lock, LOCK_EX | LOCK_NB) < 0) {
        notice("waiting for another keyweir, which is busy in %s", parent);
        if (TEMP_FAILURE_RETRY(flock(staging->lock, LOCK_EX)) < 0) {
            error_errno(err, "cannot lock %s", lock.text);
            fd_close(&staging->lock); /* or staging_close() would clear another process's files */
            return RESULT_FAILED;
        }
    }
    if (!remove_tree(staging->path.text) || mkdir(staging->path.text, 0700) < 0)
        return error_errno(err, "cannot make %s", staging->path.text);
    return RESULT_OK;
}

void staging_close(struct staging_dir *staging)
{
    if (staging->lock >= 0)
        remove_tree(staging->path.text);
    fd_close(&staging->lock);
}

/* The script inherits the lock. So if keyweir is killed, the next run waits for whatever the script
 * still has running. */
static struct result run(const struct staging_dir *staging, struct span script,
                         const char *const *arguments, char *const *env, int input, int output,
                         struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *search = getenv("PATH");
    const char *const start[] = {
        "sh",
        "-c",
        arena_printf(&arena, "cd \"$1\" && shift || exit\n%s", script.data),
        "keyweir",
        staging->path.text,
        NULL};
    const char *const only_path[] = {
        arena_printf(&arena, "PATH=%s:/usr/sbin:/sbin", search ? search : "/usr/bin:/bin"), NULL};
    const int fds[] = {input, output, STDERR_FILENO, staging->lock};
    const char **argv = NULL;
    struct child shell;

    TEXTS_FOREACH (word, start)
        texts_add(&arena, &argv, word);
    TEXTS_FOREACH (word, arguments)
        texts_add(&arena, &argv, word);
    if (arena.failed)
        return error_no_memory(err);
    TRY(child_start(&shell,
                    &(struct spawn){.argv = (char **)argv,
                                    .env = env ? env : (char **)only_path,
                                    .fds = fds,
                                    .fd_count = COUNT_OF(fds)},
                    err));
    if (child_wait(&shell) == 0)
        return RESULT_OK;
    /* tar says only that it wrote less than it meant to. */
    return error_set(err, "see above%s",
                     fd_is_on_full_disk(output == STDERR_FILENO ? staging->lock : output)
                         ? ", and there is no space left on the disk"
                         : "");
}

struct result staging_run(const struct staging_dir *staging, struct span script,
                          const char *const *arguments, char *const *env, struct error *err)
{
    return run(staging, script, arguments, env, -1, STDERR_FILENO, err);
}

struct result staging_run_from(const struct staging_dir *staging, struct span script,
                               const char *const *arguments, int input, struct error *err)
{
    return run(staging, script, arguments, NULL, input, STDERR_FILENO, err);
}

struct result staging_run_into(const struct staging_dir *staging, struct span script,
                               const char *const *arguments, int output, struct error *err)
{
    return run(staging, script, arguments, NULL, -1, output, err);
}
