/* Turns the vmm's frames into notices by one table, and keeps the tail of the vmm's log. */
#include "netd/guest/reports.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "netd/guest/programs.h"

enum {
    READS_PER_TURN = 64, /* so that a flood leaves the loop's other work its turn */
    LOG_TAIL_SIZE = 2000,
    LOG_DRAIN_READS_MAX = 4096,
    BUSY_NOTICE_EVERY_MS = 100,
    CONGESTION_PAUSE_US = 10 * 1000,
};

enum frame_payload {
    PAYLOAD_NONE,
    PAYLOAD_BYTE,
    PAYLOAD_TEXT,
};

struct frame_rule {
    enum guest_notice_kind kind; /* 0 for a frame that gives no notice */
    enum frame_payload payload;
    bool is_about_job;
    bool is_once; /* repeats are dropped */
};

static const struct frame_rule frame_rules[] = {
    [FRAME_UP] = {.kind = GUEST_UP, .is_once = true},
    [FRAME_RUNNING] = {.kind = GUEST_RUNNING, .is_once = true},
    [FRAME_BUSY] = {.kind = GUEST_BUSY},
    [FRAME_LIMIT] = {.kind = GUEST_LIMIT_HIT, .payload = PAYLOAD_BYTE},
    [FRAME_SYNCED] = {.kind = GUEST_SYNCED, .is_once = true},
    [FRAME_WRITE_LOST] = {.kind = GUEST_WRITE_LOST, .payload = PAYLOAD_TEXT},
    [FRAME_DISK_FAILED] = {.kind = GUEST_DISK_FAILED, .payload = PAYLOAD_TEXT, .is_once = true},
    [FRAME_FAILURE] = {.kind = GUEST_FAILED, .payload = PAYLOAD_TEXT, .is_once = true},
    [FRAME_EXIT] = {.kind = GUEST_JOB_EXITED, .payload = PAYLOAD_BYTE, .is_about_job = true},
    [FRAME_STOPPED] = {.kind = GUEST_JOB_STOPPED, .is_about_job = true},
    [FRAME_KILLED] = {.kind = GUEST_JOB_KILLED, .is_about_job = true},
    [FRAME_WANTS_KEYS] = {.kind = GUEST_JOB_WANTS_KEYS, .is_about_job = true},
    [FRAME_RAW_MODE] = {.kind = GUEST_JOB_RAW_MODE, .payload = PAYLOAD_BYTE, .is_about_job = true},
    [FRAME_STREAM_LOST] = {.kind = GUEST_JOB_STREAM_LOST,
                           .payload = PAYLOAD_BYTE,
                           .is_about_job = true},
};

struct guest_reports {
    struct guest_reports_setup setup;
    struct event *frames_readable;
    struct event *log_readable;
    struct event *pause_over;
    struct guest_programs *programs;
    struct buffer log_tail;
    bool was_sent[GUEST_NOTICE_KIND_LIMIT];
    uint64_t busy_sent_ms;
};

/* A longer text is cut. */
static void set_text(struct guest_notice *notice, struct span text)
{
    CLEANUP(buffer_free) struct buffer escaped = {0};

    text_as_ascii(&escaped, text);
    span_to_string(span_first(buffer_span(&escaped), sizeof notice->text - 1), notice->text,
                   sizeof notice->text);
}

static bool is_repeat(const struct guest_reports *reports, const struct frame_rule *rule)
{
    return reports->was_sent[rule->kind] &&
           (rule->is_once || (rule->kind == GUEST_BUSY &&
                              clock_ms() - reports->busy_sent_ms < BUSY_NOTICE_EVERY_MS));
}

static void notify_by_rule(struct guest_reports *reports, const struct frame_rule *rule,
                           uint32_t job, struct span data)
{
    struct guest_notice notice = {.kind = rule->kind, .job = rule->is_about_job ? job : 0};

    if (is_repeat(reports, rule) || (rule->payload == PAYLOAD_BYTE && data.len != 1))
        return;
    if (rule->payload == PAYLOAD_BYTE)
        notice.number = (uint8_t)data.data[0];
    if (rule->payload == PAYLOAD_TEXT)
        set_text(&notice, data);
    if (!guest_notice_is_valid(&notice))
        return;
    reports->was_sent[rule->kind] = true;
    if (rule->kind == GUEST_BUSY)
        reports->busy_sent_ms = clock_ms();
    reports->setup.notify(&notice, reports->setup.context);
}

static void handle_frame(struct guest_reports *reports, const struct report *report)
{
    const struct frame_header *header = &report->header;
    struct span data = report_data(report);

    if (header->type == FRAME_PROGRAM)
        guest_programs_started(reports->programs, header->job, data);
    else if (header->type == FRAME_PROGRAM_ENDED && data.len == 1)
        guest_programs_ended(reports->programs, header->job, (uint8_t)data.data[0]);
    else if (header->type < COUNT_OF(frame_rules) && frame_rules[header->type].kind)
        notify_by_rule(reports, &frame_rules[header->type], header->job, data);
}

/* Returns whether more may be waiting. */
static bool read_frame(struct guest_reports *reports)
{
    struct report report;
    ssize_t len = read(reports->setup.frames, &report, sizeof report);

    /* If the vmm ends before it has read all that was sent to it, one read fails with ECONNRESET.
     * The vmm's own last frames come after that failure. */
    if (len < 0)
        return errno == ECONNRESET;
    if (len == 0)
        event_del(reports->frames_readable);
    if (report_is_whole(&report, len))
        handle_frame(reports, &report);
    return len > 0;
}

/* Returns whether more may be waiting. */
static bool read_log(struct guest_reports *reports)
{
    struct buffer *tail = &reports->log_tail;
    char bytes[LOG_TAIL_SIZE];
    ssize_t len = read(reports->setup.vmm_log, bytes, sizeof bytes);

    if (len == 0)
        event_del(reports->log_readable);
    if (len <= 0)
        return false;
    buffer_add(tail, span_bytes(bytes, (size_t)len));
    if (tail->len > LOG_TAIL_SIZE)
        buffer_drop_front(tail, tail->len - LOG_TAIL_SIZE);
    return true;
}

static void on_frames_readable(evutil_socket_t fd, short what, void *context)
{
    struct guest_reports *reports = context;

    (void)fd, (void)what;
    for (size_t i = 0; i < READS_PER_TURN; i++) {
        if (reports->setup.is_congested && reports->setup.is_congested(reports->setup.context)) {
            event_del(reports->frames_readable);
            event_add(reports->pause_over, &(struct timeval){.tv_usec = CONGESTION_PAUSE_US});
            return;
        }
        if (!read_frame(reports))
            return;
    }
}

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
    struct guest_reports *reports = context;

    (void)fd, (void)what;
    event_add(reports->frames_readable, NULL);
}

static void on_log_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    for (size_t i = 0; i < READS_PER_TURN && read_log(context); i++)
        continue;
}

struct guest_reports *guest_reports_new(const struct guest_reports_setup *setup)
{
    struct guest_reports *reports = malloc(sizeof *reports);

    if (!reports)
        return NULL;
    *reports = (struct guest_reports){
        .setup = *setup,
        .frames_readable = event_new(setup->loop, setup->frames, EV_READ | EV_PERSIST,
                                     on_frames_readable, reports),
        .log_readable =
            event_new(setup->loop, setup->vmm_log, EV_READ | EV_PERSIST, on_log_readable, reports),
        .pause_over = evtimer_new(setup->loop, on_pause_over, reports),
        .programs = guest_programs_new(setup->loop, setup->audit, setup->leases),
    };
    if (reports->frames_readable && reports->log_readable && reports->pause_over &&
        reports->programs && event_add(reports->frames_readable, NULL) == 0 &&
        event_add(reports->log_readable, NULL) == 0)
        return reports;
    guest_reports_free(reports);
    return NULL;
}

static void notify_log_lines(struct guest_reports *reports)
{
    struct span rest = buffer_span(&reports->log_tail);
    size_t lines_left = 0;

    for (struct span counted = rest; counted.len; lines_left++)
        span_split(&counted, '\n');
    for (; rest.len; lines_left--) {
        struct guest_notice notice = {.kind = GUEST_LOG_LINE};
        struct span line = span_split(&rest, '\n');

        if (lines_left > GUEST_LOG_LINES_MAX)
            continue;
        set_text(&notice, span_first(line, line.len - span_ends_with(line, SPAN("\r"))));
        reports->setup.notify(&notice, reports->setup.context);
    }
    buffer_free(&reports->log_tail);
}

void guest_reports_drain(struct guest_reports *reports)
{
    for (size_t i = 0; i < GUEST_DRAIN_FRAMES_MAX && read_frame(reports); i++)
        continue;
    for (size_t i = 0; i < LOG_DRAIN_READS_MAX && read_log(reports); i++)
        continue;
    notify_log_lines(reports);
    guest_programs_record_all(reports->programs);
}

void guest_reports_free(struct guest_reports *reports)
{
    if (!reports)
        return;

    struct event *events[] = {reports->frames_readable, reports->log_readable, reports->pause_over};

    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    guest_programs_free(reports->programs);
    buffer_free(&reports->log_tail);
    free(reports);
}
