#include <errno.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "base/clock.h"
#include "base/owning_event.h"
#include "base/text.h"
#include "supervisor/modes/run/guest.h"

enum {
    LOG_TAIL_SIZE = 2000,
    BOOT_LIMIT_S = 120,
    READS_PER_TURN = 64,
    LAST_READS_MAX = 4096,
    LIMIT_TOLD_EVERY_MS = 30 * 1000,
};

static void tell_limit(struct guest *guest, enum guest_limit limit)
{
    static const char *const names[LIMIT_COUNT] = {"memory", "processes", "disk"};
    const struct machine_spec *machine = &guest->supervisor->first.machine;
    uint64_t *told_ms = &guest->limits_told_ms[limit];
    struct guest_job *job;
    struct error words;

    if (limit == LIMIT_MEMORY)
        error_set(&words,
                  "the guest ran out of its %s of memory, and killed a process; raise 'memory'",
                  size_text((uint64_t)machine->memory_mib << 20).text);
    else if (limit == LIMIT_PROCESSES)
        error_set(
            &words,
            "the guest reached its limit of %u processes and threads, which grows with 'memory'",
            machine->memory_mib * PROCESSES_PER_MIB);
    else
        error_set(&words, "the guest has filled its disk of %s; raise 'disk'",
                  size_text(guest->disk.size).text);
    LIST_FOREACH (job, &guest->jobs, link)
        if (job->hear)
            job->hear(job, words.text);
    if (*told_ms && clock_ms() - *told_ms < LIMIT_TOLD_EVERY_MS)
        return;
    *told_ms = clock_ms();
    supervisor_limit_hit(guest->supervisor, names[limit], words.text);
}

static void fail(struct guest *guest, struct span cause)
{
    CLEANUP(buffer_free) struct buffer safe = {0};
    struct error why;

    text_as_ascii(&safe, cause);
    error_set(&why, "in the guest: %s", buffer_text(&safe));
    supervisor_abort(guest->supervisor, &why);
}

static void take_report(struct guest *guest, const struct frame_header *header, struct span data)
{
    int byte = data.len == 1 ? (uint8_t)data.data[0] : 0;

    if (header->type == FRAME_UP) {
        guest->is_up = true;
        guest->started_ms = clock_ms();
        guest->active_ms = clock_awake_ms();
        event_del(guest->boot_limit);
        vm_drop_second_try(&guest->vm);
    } else if (header->type == FRAME_RUNNING) {
        ports_accept(guest);
        detach_announce(&guest->supervisor->detachment, guest->supervisor->id);
    } else if (header->type == FRAME_EXIT) {
        jobs_end(guest, header->job, byte);
    } else if (header->type == FRAME_STOPPED) {
        jobs_note_stop(guest, header->job);
    } else if (header->type == FRAME_KILLED) {
        jobs_note_kill(guest, header->job);
    } else if (header->type == FRAME_WANTS_KEYS) {
        jobs_note_wants_keys(guest, header->job);
    } else if (header->type == FRAME_STREAM_LOST) {
        jobs_note_loss(guest, header->job, byte);
    } else if (header->type == FRAME_PROGRAM) {
        programs_started(guest, header->job, data);
    } else if (header->type == FRAME_PROGRAM_ENDED) {
        programs_ended(guest, header->job, byte);
    } else if (header->type == FRAME_LIMIT && byte < LIMIT_COUNT) {
        tell_limit(guest, byte);
    } else if (header->type == FRAME_BUSY) {
        guest->busy_ms = clock_ms();
        guest->active_ms = clock_awake_ms();
    } else if (header->type == FRAME_WRITE_LOST) {
        storage_write_lost(guest, data);
    } else if (header->type == FRAME_SYNCED && !guest->synced_ms) {
        guest->synced_ms = clock_ms();
    } else if (header->type == FRAME_DISK_FAILED) {
        storage_disk_failed(guest, data);
    } else if (header->type == FRAME_FAILURE) {
        fail(guest, data);
    }
}

static void read_reports(struct guest *guest, int count)
{
    struct report report;
    ssize_t len = -1;

    /* A vmm that ends with frames of ours unread makes one read fail, before the rest are read. */
    while (count-- && ((len = read(guest->vm.frames, &report, sizeof report)) > 0 ||
                       (len < 0 && errno == ECONNRESET)))
        if (report_is_whole(&report, len))
            take_report(guest, &report.header, report_data(&report));
    if (len == 0)
        event_del(guest->frames);
}

static void read_log(struct guest *guest, int count)
{
    struct buffer *tail = &guest->log_tail;
    char bytes[LOG_TAIL_SIZE];
    ssize_t len = -1;

    while (count-- && (len = read(guest->vm.log, bytes, sizeof bytes)) > 0) {
        buffer_add(tail, span_bytes(bytes, (size_t)len));
        if (tail->len > LOG_TAIL_SIZE)
            buffer_drop_front(tail, tail->len - LOG_TAIL_SIZE);
    }
    if (len == 0)
        event_del(guest->log);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct guest *guest = context;

    (void)what;
    (fd == guest->vm.log ? read_log : read_reports)(guest, READS_PER_TURN);
}

/* It did not come up, or the server of its volumes has ended. Its last words will tell which. */
static void on_broken(evutil_socket_t fd, short what, void *context)
{
    const struct guest *guest = context;

    (void)fd, (void)what;
    if (guest->supervisor->sandbox_pid > 0)
        kill(guest->supervisor->sandbox_pid, SIGKILL);
}

static struct result watch_boot(struct guest *guest, struct error *err)
{
    if (event_add(guest->boot_limit, &(struct timeval){BOOT_LIMIT_S, 0}) < 0)
        return error_no_memory(err);
    if (guest->vm.share_pid && (!(guest->share_ended = event_new(guest->supervisor->loop,
                                                                 pidfd_open(guest->vm.share_pid, 0),
                                                                 EV_READ, on_broken, guest)) ||
                                event_add(guest->share_ended, NULL) < 0))
        return error_errno(err, "cannot watch virtiofsd");
    return RESULT_OK;
}

struct result reports_watch(struct guest *guest, struct error *err)
{
    struct event_base *loop = guest->supervisor->loop;

    guest->frames = event_new(loop, guest->vm.frames, EV_READ | EV_PERSIST, on_readable, guest);
    guest->log = event_new(loop, guest->vm.log, EV_READ | EV_PERSIST, on_readable, guest);
    guest->boot_limit = evtimer_new(loop, on_broken, guest);
    if (!guest->frames || !guest->log || !guest->boot_limit || event_add(guest->frames, NULL) < 0 ||
        event_add(guest->log, NULL) < 0)
        return error_no_memory(err);
    return watch_boot(guest, err);
}

/* Takes the last words of a vmm that has ended. Returns whether nothing else explains its end. */
static bool has_failed(struct guest *guest)
{
    read_reports(guest, LAST_READS_MAX);
    read_log(guest, LAST_READS_MAX);
    return guest->status == JOB_CUT_SHORT && !guest->killed_ms && !guest->supervisor->is_cut_short;
}

static void tell_log(struct guest *guest)
{
    for (struct span rest = buffer_span(&guest->log_tail); rest.len;) {
        CLEANUP(buffer_free) struct buffer safe = {0};
        struct span line = span_split(&rest, '\n');

        buffer_printf(&safe, "the microVM said: ");
        text_as_ascii(&safe, span_first(line, line.len - span_ends_with(line, SPAN("\r"))));
        console_notice(guest->supervisor->console, buffer_text(&safe));
    }
    buffer_free(&guest->log_tail);
}

bool reports_fall_back(struct guest *guest)
{
    struct supervisor *supervisor = guest->supervisor;
    struct error why;

    if (!has_failed(guest) || !guest->vm.second_try.is_open)
        return false;
    tell_log(guest);
    close_event(&guest->share_ended);
    if (result_failed(vm_fall_back(&guest->vm, &why))) {
        error_set(&why, "the microVM did not come up on keyweir's own engine, and %s", why.text);
        supervisor_blame(supervisor, &why);
        return false;
    }
    supervisor->sandbox_pid = guest->vm.pid;
    console_notice(supervisor->console,
                   "the microVM did not come up on keyweir's own engine, so QEMU "
                   "runs it on KVM; --engine qemu skips the first try");
    if (result_failed(watch_boot(guest, &why)))
        supervisor_abort(supervisor, &why);
    return true;
}

void reports_finish(struct guest *guest)
{
    struct error why;

    vm_drop_second_try(&guest->vm);
    if (!guest->frames || !guest->log || !guest->boot_limit)
        return;

    bool is_unexplained = has_failed(guest);

    event_del(guest->frames);
    if (!is_unexplained)
        return;
    tell_log(guest);
    error_set(&why, "the microVM %s",
              guest->is_up ? "stopped before its command had ended"
                           : "did not come up; 'keyweir doctor' checks this host");
    supervisor_blame(guest->supervisor, &why);
}
