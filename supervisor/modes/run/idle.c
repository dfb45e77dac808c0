/* Stops a guest that has had no task, no traffic and no work for its `idle_timeout`. */
#include "base/clock.h"
#include "supervisor/modes/run/guest.h"

enum {
    DETACHED_IDLE_TIMEOUT_S = 15 * 60,
    CHECK_EVERY_S = 1,
    /* Less traffic than this between two checks is only neighbour discovery, keep-alives and
     * refusals. */
    ACTIVE_BYTES = 256,
};

uint32_t idle_timeout_of(const struct guest *guest)
{
    const struct spec *spec = supervisor_spec(guest->supervisor);
    uint32_t chosen = spec->sandbox->machine.idle_timeout_s;

    if (chosen == IDLE_TIMEOUT_NEVER)
        return 0;
    return chosen == 0 && spec->launch->detach ? DETACHED_IDLE_TIMEOUT_S : chosen;
}

static void on_check(evutil_socket_t fd, short what, void *context)
{
    struct guest *guest = context;
    struct supervisor *supervisor = guest->supervisor;
    struct net_device tap;
    uint64_t received =
        device_read(supervisor_link(supervisor)->namespace[NAMESPACE_ROUTES], GATE_DEVICE, &tap)
            ? tap.bytes_sent
            : 0;

    (void)fd, (void)what;
    if (!guest->is_up || guest->task_count || received - guest->bytes_received >= ACTIVE_BYTES)
        guest->active_ms = clock_awake_ms();
    guest->bytes_received = received;
    /* The extra second is needed because the guest reports its work only once a second. */
    if (clock_awake_ms() - guest->active_ms > (idle_timeout_of(guest) + CHECK_EVERY_S) * 1000ULL)
        supervisor_time_out(supervisor, FINDING_LIMIT_IDLE_TIMEOUT, idle_timeout_of(guest));
}

struct result idle_watch(struct guest *guest, struct error *err)
{
    if (!idle_timeout_of(guest))
        return RESULT_OK;
    guest->idle_check =
        event_new(supervisor_loop(guest->supervisor), -1, EV_PERSIST, on_check, guest);
    return guest->idle_check &&
                   event_add(guest->idle_check, &(struct timeval){.tv_sec = CHECK_EVERY_S}) == 0
               ? RESULT_OK
               : error_no_memory(err);
}
