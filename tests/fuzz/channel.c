/* What a guest writes to its channel, read by the vmm while two jobs run. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/handover.h"
#include "tests/fuzz/fuzz.h"
#include "vm-launcher/vmm/engine.h"

enum {
    JOB_COUNT = 2
};

static void send_frame(int fd, enum frame_type type, uint32_t job, const struct descriptors *with)
{
    struct report report;

    require(send_with(fd, report_make(&report, type, job, SPAN("")), with) > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int endless = open("/dev/zero", O_RDWR);
    struct report report;
    int channel[2];
    int netd[2];
    int stalled[2];

    signal(SIGPIPE, SIG_IGN);
    /* In datagrams, so that the input chooses where each read ends. */
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, channel) == 0 &&
            socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, netd) == 0 &&
            pipe2(stalled, O_NONBLOCK) == 0);
    while (write(stalled[1], &(char[4096]){0}, 4096) > 0)
        continue;
    send_frame(channel[1], FRAME_UP, 0, &(struct descriptors){0});
    for (uint32_t job = JOB_MAIN; job < JOB_MAIN + JOB_COUNT; job++) {
        send_frame(netd[1], FRAME_START, job,
                   &(struct descriptors){.fds = {job == JOB_MAIN ? stalled[1] : endless, endless,
                                                 stalled[1], stalled[1]},
                                         .count = STREAM_COUNT});
        send_frame(channel[1], FRAME_BUSY, 0, &(struct descriptors){0});
    }
    for (struct cursor in = cursor_over(span_bytes(data, size)); in.rest.len;) {
        struct span piece = cursor_prefixed(&in, 1);

        if (piece.len && write(channel[1], piece.data, piece.len) < 0)
            break;
    }
    shutdown(channel[1], SHUT_WR);
    bridge_run(channel[0], netd[0]);
    /* netd hears only whole frames, of the kinds that a guest may send. */
    for (ssize_t len; (len = read(netd[1], &report, sizeof report)) > 0;)
        require(report_is_whole(&report, len) && report.header.type >= FRAME_UP &&
                (report.header.type <= FRAME_FAILURE || report.header.type == FRAME_STREAM_LOST));
    for (size_t i = 0; i < 2; i++) {
        close(channel[i]);
        close(netd[i]);
        close(stalled[i]);
    }
    return 0;
}
