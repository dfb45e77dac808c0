/* Waits until a guest's writes have reached its persistent disk or volumes, or fails the run. */
#include "base/clock.h"
#include "supervisor/kernel/devices.h"
#include "supervisor/modes/run/guest.h"

enum {
    /* While it syncs, the init reports once a second. */
    SILENCE_MAX_MS = 30 * 1000,
    /* After its sync, the guest gets this long to send its last output and empty its sockets. */
    LAST_OUTPUT_MS = 3 * 1000,
    /* The slowest disk that is waited for, in bytes a second, unless `disk_rate` is lower. */
    SLOW_DISK_RATE = 1 << 20,
};

bool storage_outlasts_guest(const struct guest *guest)
{
    const struct machine_spec *machine = &supervisor_spec(guest->supervisor)->sandbox->machine;

    for (size_t i = 0; i < machine->volume_count; i++)
        if (!machine->volumes[i].is_read_only)
            return true;
    return guest->disk.name;
}

/* A guest could claim to be writing for ever. But its unwritten data must fit in its memory, and
 * the file system's journal at most doubles that. */
static uint64_t writing_limit_ms(const struct machine_spec *machine)
{
    uint64_t rate = machine->disk_rate && machine->disk_rate < SLOW_DISK_RATE ? machine->disk_rate
                                                                              : SLOW_DISK_RATE;

    return SILENCE_MAX_MS + 2 * ((uint64_t)machine->memory_mib << 20) / rate * 1000;
}

/* The device must go down. A TAP device that only lacks a carrier still accepts packets. */
static bool cut_link(struct supervisor *supervisor)
{
    int routes = supervisor_link(supervisor)->namespace[NAMESPACE_ROUTES];
    struct net_device tap;

    return device_read(routes, GATE_DEVICE, &tap) &&
           !result_failed(device_set_state(routes, tap.index, DEVICE_DOWN));
}

bool storage_is_saving(void *state)
{
    struct guest *guest = state;
    struct supervisor *supervisor = guest->supervisor;
    uint64_t now = clock_ms();
    uint64_t waited_ms = now - guest->killed_ms;

    if (!guest->is_up || !storage_outlasts_guest(guest))
        return false;
    if (guest->synced_ms)
        return now - guest->synced_ms < LAST_OUTPUT_MS;
    if (!guest->has_announced_wait && waited_ms > LAST_OUTPUT_MS) {
        guest->has_announced_wait = true;
        supervisor_notice(supervisor, "waiting for the guest to write out its files");
    }
    if (waited_ms < SILENCE_MAX_MS)
        return true;
    /* Any more time is only for writing, so the guest loses its network. */
    return cut_link(supervisor) && now - guest->last_busy_ms < SILENCE_MAX_MS &&
           waited_ms < writing_limit_ms(&supervisor_spec(supervisor)->sandbox->machine);
}

void storage_on_synced(struct guest *guest, const struct guest_notice *notice)
{
    (void)notice;
    if (!guest->synced_ms)
        guest->synced_ms = clock_ms();
}

void storage_on_disk_failed(struct guest *guest, const struct guest_notice *notice)
{
    struct error why;

    error_set(&why,
              "the host cannot write the guest's disk in the state folder: %s. The sandbox was "
              "stopped, and %s; make room there, or mend the host's disk",
              notice->text,
              guest->disk.name ? "its latest writes are lost" : "its work is not finished");
    jobs_notify_callers(guest, why.text);
    supervisor_lose_data(guest->supervisor, &why);
    supervisor_abort(guest->supervisor, &why);
}

void storage_on_write_lost(struct guest *guest, const struct guest_notice *notice)
{
    struct error why;

    error_set(&why, "the guest's writes may be lost: %s", notice->text);
    jobs_notify_callers(guest, why.text);
    supervisor_lose_data(guest->supervisor, &why);
}

void storage_finish(struct guest *guest)
{
    struct error why;

    if (!guest->is_up)
        return;
    if (storage_outlasts_guest(guest) && !guest->synced_ms) {
        error_set(&why, "the guest ended before it had written out its files, so its latest writes "
                        "may be lost");
        supervisor_lose_data(guest->supervisor, &why);
    }
    if (result_failed(disk_check_written(&guest->disk, &why)))
        supervisor_lose_data(guest->supervisor, &why);
}
