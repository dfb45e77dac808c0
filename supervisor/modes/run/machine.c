/* Watches a microVM's boot and its end, and falls back to QEMU if keyweir's own engine fails. */
#include <signal.h>

#include "supervisor/modes/run/guest.h"

enum {
    BOOT_LIMIT_S = 120
};

/* The guest did not come up in time, or the server of its volumes has ended. The machine's log
 * will tell the user which. */
static void on_broken(evutil_socket_t fd, short what, void *context)
{
    const struct guest *guest = context;

    (void)fd, (void)what;
    supervisor_signal_process(guest->supervisor, SIGKILL);
}

static void on_share_ended(int status, void *context)
{
    struct guest *guest = context;

    guest->files.server_status = status;
    on_broken(-1, 0, guest);
}

static struct result watch_boot(struct guest *guest, struct error *err)
{
    if (event_add(guest->boot_limit, &(struct timeval){.tv_sec = BOOT_LIMIT_S}) < 0)
        return error_no_memory(err);
    if (child_is_running(&guest->vm.share))
        TRY(child_watch(&guest->vm.share, supervisor_loop(guest->supervisor), CHILD_NO_TIME_LIMIT,
                        on_share_ended, guest, err));
    return RESULT_OK;
}

struct result machine_watch(struct guest *guest, struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;

    if (!(guest->boot_limit = evtimer_new(supervisor_loop(supervisor), on_broken, guest)))
        return error_no_memory(err);
    TRY(netd_watch_guest(supervisor_netd(supervisor), guest->vm.frames, guest->vm.log,
                         guest_handle_notice, guest, err));
    guest->is_watched = true;
    return watch_boot(guest, err);
}

bool machine_end_is_unexplained(const struct guest *guest)
{
    return guest->status == JOB_CUT_SHORT && !guest->killed_ms &&
           !supervisor_has_failed(guest->supervisor);
}

/* Handles the last notices of a vmm that has ended. Returns whether the machine has failed. */
static bool drain_and_check(struct guest *guest)
{
    if (!guest->is_watched)
        return false;
    netd_drain_guest(supervisor_netd(guest->supervisor));
    return machine_end_is_unexplained(guest);
}

bool machine_fall_back(struct guest *guest)
{
    struct supervisor *supervisor = guest->supervisor;
    struct error why;

    if (!drain_and_check(guest) || !guest->vm.fallback.is_possible)
        return false;
    if (result_failed(vm_fall_back(&guest->vm, &why))) {
        error_set(&why, "the microVM did not come up on keyweir's own engine, and %s", why.text);
        supervisor_fail(supervisor, &why);
        return false;
    }
    if (result_failed(supervisor_adopt(supervisor, &guest->vm.process, &why))) {
        supervisor_fail(supervisor, &why);
        return false;
    }
    supervisor_notice(supervisor, "the microVM did not come up on keyweir's own engine, so QEMU "
                                  "runs it on KVM; --engine qemu skips the first try");
    if (result_failed(watch_boot(guest, &why)))
        supervisor_abort(supervisor, &why);
    return true;
}

void machine_finish(struct guest *guest)
{
    struct error why;

    vm_drop_fallback(&guest->vm);
    if (!drain_and_check(guest))
        return;
    error_set(&why, "the microVM %s",
              guest->is_up ? "stopped before its command had ended"
                           : "did not come up; 'keyweir doctor' checks this host");
    supervisor_fail(guest->supervisor, &why);
}

void machine_unwatch(struct guest *guest)
{
    if (guest->is_watched)
        netd_unwatch_guest(supervisor_netd(guest->supervisor));
    if (guest->boot_limit)
        event_free(MOVE(guest->boot_limit));
}
