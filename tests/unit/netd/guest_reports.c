/* The reader of a microVM's reports, on a real socket and a real pipe. */
#include <fcntl.h>
#include <sys/socket.h>

#include "netd/guest/reports.h"
#include "tests/unit/unit.h"

enum {
    NOTICES_KEPT = 256
};

static struct {
    struct event_base *loop;
    struct guest_reports *reports;
    int frames[2];
    int log[2];
    bool is_congested;
    struct guest_notice notices[NOTICES_KEPT];
    size_t count;
} rig;

static void keep(const struct guest_notice *notice, void *context)
{
    (void)context;
    assert_true(guest_notice_is_valid(notice));
    assert_in_range(rig.count, 0, NOTICES_KEPT - 1);
    rig.notices[rig.count++] = *notice;
}

static bool is_congested(void *context)
{
    (void)context;
    return rig.is_congested;
}

static int set_up(void **state)
{
    (void)state;
    memset(&rig, 0, sizeof rig);
    if (!(rig.loop = event_base_new()) || pipe2(rig.log, O_NONBLOCK) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, rig.frames) < 0)
        return -1;
    rig.reports = guest_reports_new(&(struct guest_reports_setup){.loop = rig.loop,
                                                                  .frames = rig.frames[0],
                                                                  .vmm_log = rig.log[0],
                                                                  .notify = keep,
                                                                  .is_congested = is_congested});
    return rig.reports ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    guest_reports_free(rig.reports);
    event_base_free(rig.loop);
    for (size_t i = 0; i < 2; i++) {
        fd_close(&rig.frames[i]);
        fd_close(&rig.log[i]);
    }
    return 0;
}

static void send_frame(enum frame_type type, uint32_t job, struct span data)
{
    struct report report;
    struct span datagram = report_make(&report, type, job, data);

    assert_int_equal(write(rig.frames[1], datagram.data, datagram.len), datagram.len);
}

TEST(frames_become_checked_notices)
{
    char controls[REPORT_DATA_MAX];

    memset(controls, '\033', sizeof controls);
    send_frame(FRAME_EXIT, 7, SPAN("\x2a"));
    send_frame(FRAME_EXIT, 7, SPAN(""));
    send_frame(FRAME_LIMIT, 0, span_bytes(&(char){LIMIT_COUNT}, 1));
    send_frame(FRAME_START, 1, SPAN(""));
    send_frame(UINT8_MAX, 1, SPAN(""));
    send_frame(FRAME_FAILURE, 9, SPAN("a\0\n\xff"));
    send_frame(FRAME_WRITE_LOST, 0, span_bytes(controls, sizeof controls));
    guest_reports_drain(rig.reports);
    assert_int_equal(rig.count, 3);
    assert_memory_equal(&rig.notices[0],
                        &((struct guest_notice){.kind = GUEST_JOB_EXITED, .job = 7, .number = 42}),
                        sizeof(struct guest_notice));
    assert_memory_equal(&rig.notices[1],
                        &((struct guest_notice){.kind = GUEST_FAILED, .text = "a\\x00\\x0a\\xff"}),
                        sizeof(struct guest_notice));
    assert_int_equal(strlen(rig.notices[2].text), GUEST_NOTICE_TEXT_SIZE - 1);
}

TEST(what_happens_once_is_told_once)
{
    for (size_t i = 0; i < 20; i++) {
        send_frame(FRAME_UP, 0, SPAN(""));
        send_frame(FRAME_SYNCED, 0, SPAN(""));
    }
    guest_reports_drain(rig.reports);
    assert_int_equal(rig.count, 2);
}

TEST(a_congested_receiver_gets_nothing_and_loses_nothing)
{
    for (uint32_t job = 0; job < 100; job++)
        send_frame(FRAME_KILLED, job, SPAN(""));
    rig.is_congested = true;
    for (size_t i = 0; i < 4; i++)
        event_base_loop(rig.loop, EVLOOP_ONCE);
    assert_int_equal(rig.count, 0);
    rig.is_congested = false;
    while (rig.count == 0)
        event_base_loop(rig.loop, EVLOOP_ONCE);
    assert_in_range(rig.count, 1, 99); /* the loop's other work gets its turn */
    while (rig.count < 100)
        event_base_loop(rig.loop, EVLOOP_ONCE);
    for (uint32_t job = 0; job < 100; job++)
        assert_int_equal(rig.notices[job].job, job);
}

TEST(a_drain_gives_the_last_frames_and_then_the_last_lines)
{
    for (size_t i = 0; i < 3000; i++)
        assert_int_equal(write(rig.log[1], "\n", 1), 1);
    assert_int_equal(write(rig.log[1], "panic\a\r\n", 8), 8);
    send_frame(FRAME_EXIT, 1, SPAN("\0"));
    /* The vmm ends with a frame unread, so the reader's first read fails. */
    assert_int_equal(write(rig.frames[0], "unread", 6), 6);
    fd_close(&rig.frames[1]);
    guest_reports_drain(rig.reports);
    assert_int_equal(rig.count, 1 + GUEST_LOG_LINES_MAX);
    assert_int_equal(rig.notices[0].kind, GUEST_JOB_EXITED);
    assert_int_equal(rig.notices[GUEST_LOG_LINES_MAX].kind, GUEST_LOG_LINE);
    assert_string_equal(rig.notices[GUEST_LOG_LINES_MAX].text, "panic\\x07");
    guest_reports_drain(rig.reports);
    assert_int_equal(rig.count, 1 + GUEST_LOG_LINES_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(frames_become_checked_notices, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_happens_once_is_told_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_congested_receiver_gets_nothing_and_loses_nothing, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_drain_gives_the_last_frames_and_then_the_last_lines,
                                        set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
