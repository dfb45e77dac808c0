/* Starts the file server, which serves all of a guest's volumes. */
#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>

#include "base/descriptor_path.h"
#include "base/file.h"
#include "base/helper.h"
#include "base/paths.h"
#include "vm-launcher/launcher.h"

static struct result write_plan(const struct share_plan *plan, int *fd, struct error *err)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};

    share_plan_encode(&encoded, plan);
    return encoded.failed ? error_no_memory(err)
                          : file_in_memory("plan", buffer_span(&encoded), fd, err);
}

/* The server only asks how much room the disk takes. */
static struct result open_disk_path(const struct disk *disk, int *fd, struct error *err)
{
    *fd = open(descriptor_path_of(disk->fd).text, O_PATH | O_CLOEXEC);
    return *fd < 0 ? error_errno(err, "cannot open the guest's disk") : RESULT_OK;
}

struct result volumes_serve(const struct vm_boot *boot, int log, struct child *share, int *server,
                            struct error *err)
{
    AUTO_CLOSE int plan = -1;
    AUTO_CLOSE int disk = -1;
    int ends[2];

    TRY(write_plan(boot->volumes.plan, &plan, err));
    TRY(open_disk_path(boot->disk, &disk, err));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");
    *server = ends[0];

    AUTO_CLOSE int engine = ends[1];
    const int fds[SHARE_FD_COUNT] = {[STDIN_FILENO] = -1,
                                     [STDOUT_FILENO] = log,
                                     [STDERR_FILENO] = log,
                                     [SHARE_FD_VMM] = engine,
                                     [SHARE_FD_PLAN] = plan,
                                     [SHARE_FD_INSPECTOR] = boot->volumes.inspector,
                                     [SHARE_FD_REPORTS] = boot->volumes.reports,
                                     [SHARE_FD_DISK] = disk};
    const struct spawn spawn = {.fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .new_session = true,
                                .namespaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET |
                                              CLONE_NEWIPC | CLONE_NEWUTS,
                                .user_namespace = boot->user_namespace};

    return helper_spawn(share, HELPER_SHARE, &spawn, err);
}
