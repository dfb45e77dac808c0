/* What a vmm that was taken over sends to netd. Every notice must be valid, no exit status may be
 * lost, each program must be recorded or counted once, and no record may hold a real secret.
 *
 *   ~F  a whole frame: its type, its job, and its data
 *   ~M  the same, 200 times, with rising job numbers
 *   ~R  any datagram
 *   ~L  bytes for the vmm's log
 *   ~T  a turn of the loop
 *   ~C  the receiver of notices becomes congested, or stops being so
 *   ~D  a drain, as after the vmm's end */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/texts.h"
#include "netd/guest/reports.h"
#include "tests/fuzz/fuzz.h"

#define REAL_VALUE "real-value-0123456789"

enum {
    FLOOD_FRAMES = 200
};

static struct leases leases;
static struct event_base *loop;

/* Zeroed for each input. */
static struct {
    int frames[2];
    int log[2];
    bool is_congested;
    bool is_draining;
    size_t programs_sent;
    size_t programs_recorded;
    size_t exits_sent;
    size_t notices[GUEST_NOTICE_KIND_LIMIT];
} run;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    struct lease *lease;
    struct error err;

    (void)argc, (void)argv;
    require((loop = event_base_new()));
    require_ok(
        leases_put(&leases, "KEY", "placeholder-0123456789", SPAN(REAL_VALUE), &lease, &err));
    return 0;
}

void check_record(struct audit_log *log, const struct audit_event *event) REPLACES(audit_add);
void check_record(struct audit_log *log, const struct audit_event *event)
{
    const struct event_task *task = event->task;

    (void)log;
    require(event->kind == EVENT_EXEC && task->is_guests_word);
    require(task->exit >= -1 && task->exit <= UINT8_MAX);
    require(!span_find(span_of(task->cwd), SPAN(REAL_VALUE)));
    TEXTS_FOREACH (argument, task->argv)
        require(!strstr(argument, REAL_VALUE));
    run.programs_recorded += task->count ? task->count : 1;
}

static void check_notice(const struct guest_notice *notice, void *context)
{
    (void)context;
    require(guest_notice_is_valid(notice));
    require(!run.is_congested || run.is_draining);
    require(notice->kind >= GUEST_JOB_EXITED || notice->job == 0);
    /* The whole struct is sent, so nothing of netd's memory may lie behind the text. */
    for (size_t i = strlen(notice->text); i < sizeof notice->text; i++)
        require(notice->text[i] == '\0');
    run.notices[notice->kind]++;
}

static bool is_congested(void *context)
{
    (void)context;
    return run.is_congested;
}

static void send_datagram(struct span datagram)
{
    struct frame_header header;
    struct cursor in = cursor_over(datagram);

    /* An empty datagram reads as the vmm's end, and a longer one than a frame would be cut. */
    cursor_copy(&in, &header, sizeof header);
    if (!datagram.len || in.rest.len > REPORT_DATA_MAX ||
        write(run.frames[1], datagram.data, datagram.len) < 0)
        return;
    if (in.failed || header.len != in.rest.len)
        return;
    run.programs_sent += header.type == FRAME_PROGRAM;
    run.exits_sent += header.type == FRAME_EXIT && header.len == 1;
}

static void send_frames(struct span bytes, uint32_t count)
{
    struct cursor in = cursor_over(bytes);
    uint8_t type = cursor_u8(&in);
    uint32_t first_job = cursor_u8(&in);
    struct report report;

    for (uint32_t job = first_job; job < first_job + count; job++)
        send_datagram(report_make(&report, type, job, in.rest));
}

static void drain_reports(struct guest_reports *reports)
{
    run.notices[GUEST_LOG_LINE] = 0;
    run.is_draining = true;
    guest_reports_drain(reports);
    run.is_draining = false;
    require(run.notices[GUEST_LOG_LINE] <= GUEST_LOG_LINES_MAX);
    require(run.notices[GUEST_JOB_EXITED] == run.exits_sent);
    require(run.programs_recorded == run.programs_sent);
}

static void take_step(struct guest_reports *reports, struct script_step step)
{
    if (step.letter == 'F' || step.letter == 'M')
        send_frames(step.bytes, step.letter == 'M' ? FLOOD_FRAMES : 1);
    else if (step.letter == 'R')
        send_datagram(step.bytes);
    else if (step.letter == 'L')
        require(write(run.log[1], step.bytes.data, step.bytes.len) >= 0);
    else if (step.letter == 'T')
        event_base_loop(loop, EVLOOP_NONBLOCK | EVLOOP_ONCE);
    else if (step.letter == 'C')
        run.is_congested = !run.is_congested;
    else if (step.letter == 'D')
        drain_reports(reports);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum guest_notice_kind given_once[] = {GUEST_UP, GUEST_RUNNING, GUEST_SYNCED,
                                                        GUEST_DISK_FAILED, GUEST_FAILED};
    struct span script = span_bytes(data, size);

    memset(&run, 0, sizeof run);
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, run.frames) == 0 &&
            pipe2(run.log, O_NONBLOCK) == 0);

    struct guest_reports *reports =
        guest_reports_new(&(struct guest_reports_setup){.loop = loop,
                                                        .frames = run.frames[0],
                                                        .vmm_log = run.log[0],
                                                        .leases = &leases,
                                                        .notify = check_notice,
                                                        .is_congested = is_congested});

    require(reports);
    for (struct script_step step; script_next(&script, &step);)
        take_step(reports, step);
    drain_reports(reports);
    for (size_t i = 0; i < COUNT_OF(given_once); i++)
        require(run.notices[given_once[i]] <= 1);
    guest_reports_free(reports);
    for (size_t i = 0; i < 2; i++) {
        close(run.frames[i]);
        close(run.log[i]);
    }
    return 0;
}
