/* keyweir-vmm: runs one microVM, and stands for the command in it. netd starts it. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/identity.h"
#include "base/spawn.h"
#include "vm-launcher/vmm/engine.h"

static struct result leave_network(struct error *err)
{
    uid_t user = geteuid();
    gid_t group = getegid();

    if (unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWIPC) < 0)
        return error_errno(err, "cannot make the vmm's namespaces");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return identity_map(0, user, group, false, err);
}

int main(int argc, char **argv)
{
    uint64_t cpus;
    uint64_t memory_mib;
    int channel[2];
    int log[2];
    sigset_t signals;
    struct error err;
    pid_t qemu = 0;

    if (argc != 4 || !span_to_number(span_of(argv[2]), UINT8_MAX, &cpus) ||
        !span_to_number(span_of(argv[3]), UINT32_MAX, &memory_mib)) {
        notice("only keyweir starts this program");
        return EXIT_USAGE;
    }
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);

    int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);

    if (signal_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, log) < 0) {
        error_errno(&err, "cannot start the vmm");
        return error_report(&err);
    }

    struct machine machine = {(unsigned)cpus, (unsigned)memory_mib, channel[1], log[1]};

    if (result_failed(leave_network(&err)) ||
        result_failed(strcmp(argv[1], "kvm") == 0 ? kvm_start(&machine, &err)
                                                  : qemu_start(&machine, argv[1], &qemu, &err)))
        return error_report(&err);

    int status = bridge_run(channel[0], log[0], signal_fd);

    if (qemu > 0 && kill(qemu, SIGKILL) == 0)
        spawn_wait(qemu);
    _exit(status);
}
