/* keyweir-changes: reads the shadows that a guest has written, for `diff`, `apply` and `fetch` and
 * for the end of a run. Its arguments are an action, a store's folder, and for `apply` paths. */
#include <errno.h>
#include <git2.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "vm-launcher/changes/commands.h"

static struct result act(const char *action, const char *folder, const char *const *paths,
                         int *status, struct error *err)
{
    /* Under sudo the repositories are another user's. libgit2 runs nothing that they name. */
    if (git_libgit2_init() < 0 || git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0) < 0)
        return error_set(err, "cannot start libgit2");
    if (!strcmp(action, "diff") || !strcmp(action, "json"))
        return changes_diff(folder, !strcmp(action, "json"), err);
    if (!strcmp(action, "apply"))
        return changes_apply(folder, paths, status, err);
    if (!strcmp(action, "fetch"))
        return changes_fetch(folder, err);
    if (!strcmp(action, "finish"))
        return changes_finish(folder, err);
    return error_usage(err, "keyweir-changes has no action '%s'", action);
}

int main(int argc, char **argv)
{
    struct error err;
    int status = 0;

    if (argc < 3) {
        notice("keyweir-changes is started by keyweir; see 'keyweir diff --help'");
        return EXIT_USAGE;
    }
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails, and can be undone */
    if (result_failed(act(argv[1], argv[2], (const char *const *)argv + 3, &status, &err))) {
        int usual = error_report(&err);

        return status ? status : usual;
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        notice("cannot write to standard output: %s", strerror(errno));
        return EXIT_KEYWEIR_FAILED;
    }
    return status;
}
