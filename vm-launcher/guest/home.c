/* Writes the files that the host sent for the home folder of the sandbox's user. */
#include <grp.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/home_file.h"
#include "base/paths.h"
#include "vm-launcher/guest/guest.h"

/* The disk may be full. The guest boots all the same, so that the user can fix that. */
static struct error failure;

static struct result write_as_user(const struct guest_plan *plan, struct error *err)
{
    struct arena arena = {0};
    struct account account;

    TRY(task_find_account(plan->user, &arena, &account, err));
    if (access(account.home, F_OK) < 0) {
        TRY(folder_make(account.home, 0755, err));
        if (chown(account.home, account.user, account.group) < 0)
            return error_errno(err, "cannot give %s to its user", account.home);
    }
    if (setgroups(0, NULL) < 0 || setgid(account.group) < 0 || setuid(account.user) < 0)
        return error_errno(err, "cannot become the user");
    return home_files_write(plan->home_files, account.home, err);
}

struct result home_set_up(const struct guest_plan *plan, struct error *err)
{
    int ends[2];

    if (!plan->home_files.len)
        return RESULT_OK;
    if (pipe(ends) < 0)
        return error_errno(err, "cannot make a pipe");

    AUTO_CLOSE int reading = ends[0];
    pid_t writer = fork();

    if (writer == 0)
        _exit(result_failed(write_as_user(plan, err)) &&
              write(ends[1], err->text, strlen(err->text)) < 0);
    close(ends[1]);
    if (writer < 0 || read(reading, failure.text, sizeof failure.text - 1) < 0)
        return error_errno(err, "cannot fill the home folder");
    waitpid(writer, NULL, 0);
    return RESULT_OK;
}

void home_show_failure(void)
{
    if (*failure.text)
        notice("the guest's home folder lacks some of its settings: %s", failure.text);
}
