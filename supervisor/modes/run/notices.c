/* Acts on the notices about a microVM: one handler for each kind. */
#include "base/clock.h"
#include "base/text.h"
#include "supervisor/modes/run/guest.h"

enum {
    LIMIT_REPORT_EVERY_MS = 30 * 1000
};

static void on_up(struct guest *guest, const struct guest_notice *notice)
{
    (void)notice;
    guest->is_up = true;
    guest->started_ms = clock_ms();
    guest->active_ms = clock_awake_ms();
    event_del(guest->boot_limit);
    vm_drop_fallback(&guest->vm);
}

static void on_running(struct guest *guest, const struct guest_notice *notice)
{
    (void)notice;
    ports_serve(guest->supervisor);
    supervisor_announce(guest->supervisor, supervisor_spec(guest->supervisor)->id);
}

static void on_busy(struct guest *guest, const struct guest_notice *notice)
{
    (void)notice;
    guest->last_busy_ms = clock_ms();
    guest->active_ms = clock_awake_ms();
}

static void on_limit_hit(struct guest *guest, const struct guest_notice *notice)
{
    static const struct {
        enum finding_kind finding;
        enum reason_code reason;
    } reports[LIMIT_COUNT] = {
        [LIMIT_MEMORY] = {.finding = FINDING_LIMIT_MEMORY, .reason = REASON_LIMIT_MEMORY},
        [LIMIT_PROCESSES] = {.finding = FINDING_LIMIT_PROCESSES, .reason = REASON_LIMIT_PROCESSES},
        [LIMIT_DISK] = {.finding = FINDING_LIMIT_DISK, .reason = REASON_LIMIT_DISK},
    };
    const struct machine_spec *machine = &supervisor_spec(guest->supervisor)->sandbox->machine;
    enum guest_limit limit = notice->number;
    uint64_t *reported_ms = &guest->limit_reported_ms[limit];
    struct number_text processes = number_text((uint64_t)machine->memory_mib * PROCESSES_PER_MIB);
    struct size_text size =
        size_text(limit == LIMIT_MEMORY ? (uint64_t)machine->memory_mib << 20 : guest->disk.size);
    struct reason reason =
        reason_with(reports[limit].reason, limit == LIMIT_PROCESSES ? processes.text : size.text);

    jobs_notify_callers(guest, reason_text(reason).text);
    if (*reported_ms && clock_ms() - *reported_ms < LIMIT_REPORT_EVERY_MS)
        return;
    *reported_ms = clock_ms();
    supervisor_limit_hit(guest->supervisor, reports[limit].finding, reason);
}

static void on_failed(struct guest *guest, const struct guest_notice *notice)
{
    struct error why;

    error_set(&why, "in the guest: %s", notice->text);
    supervisor_abort(guest->supervisor, &why);
}

static void on_log_line(struct guest *guest, const struct guest_notice *notice)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    if (!machine_end_is_unexplained(guest))
        return;
    buffer_printf(&line, "the microVM said: %s", notice->text);
    supervisor_notice(guest->supervisor, buffer_text(&line));
}

static void (*const handlers[GUEST_NOTICE_KIND_LIMIT])(struct guest *guest,
                                                       const struct guest_notice *notice) = {
    [GUEST_UP] = on_up,
    [GUEST_RUNNING] = on_running,
    [GUEST_BUSY] = on_busy,
    [GUEST_LIMIT_HIT] = on_limit_hit,
    [GUEST_SYNCED] = storage_on_synced,
    [GUEST_WRITE_LOST] = storage_on_write_lost,
    [GUEST_DISK_FAILED] = storage_on_disk_failed,
    [GUEST_FAILED] = on_failed,
    [GUEST_LOG_LINE] = on_log_line,
    [GUEST_JOB_EXITED] = job_on_exited,
    [GUEST_JOB_STOPPED] = job_on_stopped,
    [GUEST_JOB_KILLED] = job_on_killed,
    [GUEST_JOB_WANTS_KEYS] = job_on_wants_keys,
    [GUEST_JOB_RAW_MODE] = job_on_raw_mode,
    [GUEST_JOB_STREAM_LOST] = job_on_stream_lost,
};

void guest_handle_notice(const struct guest_notice *notice, void *guest)
{
    handlers[notice->kind](guest, notice);
}
