/* Gives git the host's settings through its system file, which every other file of its overrides.
 * git need not be installed yet. */
#include <glob.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "vm-launcher/guest/guest.h"

#define SYSTEM_SETTINGS "/etc/gitconfig"

enum {
    SETTINGS_SIZE_MAX = 16 << 20
};

/* A kept disk still has those of its last run. git skips an included file that is missing. */
static void remove_old_settings(void)
{
    CLEANUP(globfree) glob_t found = {0};

    if (glob(GUEST_GIT_SETTINGS "*", GLOB_NOSORT, NULL, &found) == 0)
        TEXTS_FOREACH (path, found.gl_pathv)
            unlink(path);
}

/* Keeps what the image or the user has put in the file. */
static struct result include_settings(const struct guest_plan *plan, struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct path real;
    struct stat status;
    const char *path = realpath(SYSTEM_SETTINGS, real.text) ? real.text : SYSTEM_SETTINGS;

    if (stat(path, &status) == 0) {
        if (!S_ISREG(status.st_mode))
            return RESULT_OK;
        TRY(file_read(path, SETTINGS_SIZE_MAX, &text, err));
    }
    if (span_find(buffer_span(&text), SPAN(GUEST_GIT_SETTINGS)))
        return RESULT_OK;
    buffer_printf(&text, "%s[include]\n\tpath = " GUEST_GIT_SETTINGS "\n", text.len ? "\n" : "");
    if (text.failed)
        return error_no_memory(err);
    /* The user's lines on a kept disk must never be left half written. */
    return plan->settings.is_disk_kept ? file_replace(path, buffer_span(&text), 0644, err)
                                       : files_put(path, buffer_span(&text), err);
}

static struct result put_settings(const struct guest_plan *plan, struct error *err)
{
    struct path path = {GUEST_GIT_SETTINGS};

    for (size_t i = 0; plan->git_settings[i]; i++) {
        if (i)
            TRY(path_format(&path, err, GUEST_GIT_SETTINGS ".%zu", i));
        TRY(files_put(path.text, span_of(plan->git_settings[i]), err));
    }
    return include_settings(plan, err);
}

/* `git worktree prune` deletes the index and HEAD of each worktree whose `.git` it cannot find, and
 * those are the host's. An empty folder is enough to stop it, and git takes it for no repository.
 */
static void stand_in_for_worktree(const char *path)
{
    for (const char *end = path; *end;) {
        struct path part;
        struct stat status;

        end = strchrnul(end + 1, '/');
        if (!span_to_string(span_bytes(path, (size_t)(end - path)), part.text, sizeof part.text))
            return;
        /* Every user's git must find it, even below /root. */
        if (mkdir(part.text, 0755) < 0 && stat(part.text, &status) == 0 &&
            S_ISDIR(status.st_mode) && !(status.st_mode & S_IXOTH))
            chmod(part.text, status.st_mode | S_IXGRP | S_IXOTH);
    }
}

struct result git_set_up(const struct guest_plan *plan, struct error *err)
{
    TEXTS_FOREACH (path, plan->worktree_paths)
        stand_in_for_worktree(path);
    remove_old_settings();
    if (!texts_count(plan->git_settings) || !result_failed(put_settings(plan, err)))
        return RESULT_OK;

    struct result tolerated = files_ignore_failure(RESULT_FAILED);

    remove_old_settings(); /* git refuses to run with a file that was cut short */
    return tolerated;
}
