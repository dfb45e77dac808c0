/* Lets Ctrl-Z stop a command that leads its own session.
 *
 * The kernel discards a terminal's stop signals for an orphaned process group: one in which no
 * member has its parent in another group of the same session. So the command's group gets an idle
 * member whose parent, idle too, is such a one. The command itself stays init's child. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/spawn.h"
#include "vm-launcher/guest/guest.h"

/* All signals are still blocked, as they are in the init. */
static _Noreturn void idle_until_ended(pid_t command)
{
    close_range(0, ~0U, 0);
    prctl(PR_SET_NAME, "job-control");

    struct pollfd ended = {.fd = pidfd_open(command, 0), .events = POLLIN};

    if (ended.fd >= 0)
        TEMP_FAILURE_RETRY(poll(&ended, 1, -1));
    _exit(EXIT_SUCCESS);
}

void job_control_enable(void)
{
    pid_t command = getpid();
    int ready[2];

    if (pipe(ready) < 0)
        return;

    pid_t intermediate = fork(); /* so that the command has no child that it did not start */

    if (intermediate == 0) {
        if (fork() != 0)
            _exit(EXIT_SUCCESS);
        if (fork() != 0)
            setpgid(0, 0);
        idle_until_ended(command);
    }
    close(ready[1]);
    if (intermediate > 0 && read(ready[0], &(char){0}, 1) == 0)
        spawn_wait(intermediate);
    close(ready[0]);
}
