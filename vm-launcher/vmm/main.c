/* keyweir-vmm runs one microVM. The supervisor starts it as the first process of a PID
 * namespace. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/id_map.h"
#include "vm-launcher/vmm/engine.h"

/* This process starts in the gate's user namespace, and must keep no rights there. */
static struct result leave_namespaces(struct error *err)
{
    uid_t user = geteuid();
    gid_t group = getegid();

    if (unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWNS) < 0)
        return error_errno(err, "cannot make the vmm's namespaces");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return id_map_self(user, group, user, group, err);
}

static struct result start(int *channel, struct error *err)
{
    static struct vmm_settings settings;
    CLEANUP(buffer_free) struct buffer encoded = {0};
    struct rlimit files;
    int ends[2];

    fd_add_content(VMM_FD_SETTINGS, &encoded);
    if (result_failed(vmm_settings_decode(buffer_span(&encoded), &settings)))
        return error_usage(err, "only keyweir starts this program");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start the vmm");
    *channel = ends[0];
    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){.rlim_cur = files.rlim_max, .rlim_max = files.rlim_max});
    TRY(leave_namespaces(err));
    return (*settings.qemu ? qemu_start : kvm_start)(&settings, ends[1], err);
}

int main(void)
{
    struct error err;
    int channel = -1;

    if (result_failed(start(&channel, &err)))
        _exit(error_report(&err));
    _exit(bridge_run(channel, VMM_FD_FRAMES) ? EXIT_SUCCESS : EXIT_KEYWEIR_FAILED);
}
