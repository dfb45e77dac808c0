#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/file.h"
#include "base/text.h"
#include "vm-launcher/vmm/engine.h"

enum {
    LOG_TAIL_SIZE = 2000,
    BOOT_TIMEOUT_MS = 120 * 1000,
    RUNNING = -1,
};

struct bridge {
    int channel;
    struct frame_reader frames;
    struct buffer log_tail;
    bool guest_is_up;
    bool wants_input;
    int status;
};

static bool read_log(struct bridge *bridge, int log)
{
    char bytes[LOG_TAIL_SIZE];
    ssize_t len = read(log, bytes, sizeof bytes);

    buffer_add(&bridge->log_tail, span_bytes(bytes, len > 0 ? (size_t)len : 0));
    if (bridge->log_tail.len > LOG_TAIL_SIZE)
        buffer_drop_front(&bridge->log_tail, bridge->log_tail.len - LOG_TAIL_SIZE);
    return len > 0;
}

static void report_failure(struct bridge *bridge, int log, const char *what)
{
    for (int i = 0; i < 1000 && read_log(bridge, log); i++)
        continue;
    notice("the microVM %s%s", what, bridge->log_tail.len ? "; its last words:" : "");
    for (struct span rest = buffer_span(&bridge->log_tail); rest.len;) {
        CLEANUP(buffer_free) struct buffer safe = {0};
        struct span line = span_split(&rest, '\n');

        text_as_ascii(&safe, span_first(line, line.len - span_ends_with(line, SPAN("\r"))));
        fprintf(stderr, "  %s\n", buffer_text(&safe));
    }
    bridge->status = EXIT_KEYWEIR_FAILED;
}

/* If this fails the machine is gone, which the next read finds. */
static void tell(const struct bridge *bridge, enum frame_type type, struct span data)
{
    if (result_failed(frame_send(bridge->channel, type, data)))
        return;
}

static void tell_size(const struct bridge *bridge)
{
    struct winsize size;

    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        tell(bridge, FRAME_RESIZE, span_bytes(&size, sizeof size));
}

static bool take_frames(struct bridge *bridge)
{
    if (result_failed(frames_read(&bridge->frames, bridge->channel)))
        return false;
    for (struct frame frame; bridge->status == RUNNING && frames_next(&bridge->frames, &frame);) {
        if (frame.type == FRAME_STDOUT || frame.type == FRAME_STDERR) {
            if (result_failed(fd_write_all(frame.type, frame.data)) && frame.type == FRAME_STDOUT)
                tell(bridge, FRAME_SIGNAL, span_bytes(&(char){SIGPIPE}, 1));
        } else if (frame.type == FRAME_WANT_INPUT) {
            if (!bridge->guest_is_up)
                tell_size(bridge);
            bridge->guest_is_up = bridge->wants_input = true;
        } else if (frame.type == FRAME_EXIT && frame.data.len == 1) {
            bridge->status = (uint8_t)frame.data.data[0];
        } else {
            return false;
        }
    }
    return true;
}

static void pass_input(struct bridge *bridge)
{
    char bytes[FRAME_DATA_MAX];
    ssize_t len = read(STDIN_FILENO, bytes, sizeof bytes);

    if (len < 0 && errno == EAGAIN)
        return;
    tell(bridge, FRAME_INPUT, span_bytes(bytes, len > 0 ? (size_t)len : 0));
    bridge->wants_input = false;
}

static void pass_signal(struct bridge *bridge, int signals)
{
    struct signalfd_siginfo signal;

    if (read(signals, &signal, sizeof signal) != sizeof signal || signal.ssi_signo == SIGCHLD ||
        signal.ssi_signo == SIGPIPE || signal.ssi_signo == SIGCONT)
        return;
    if (signal.ssi_signo == SIGWINCH) {
        if (bridge->guest_is_up)
            tell_size(bridge);
    } else if (bridge->guest_is_up) {
        tell(bridge, FRAME_SIGNAL, span_bytes(&(char){(char)signal.ssi_signo}, 1));
    } else {
        bridge->status = EXIT_SIGNAL_BASE + (int)signal.ssi_signo;
    }
}

int bridge_run(int channel, int log, int signals)
{
    static struct bridge bridge = {.status = RUNNING};
    struct termios terminal;
    int open_log = log;

    bridge.channel = channel;
    /* The guest has a terminal of its own, which does the editing and the echo. */
    if (tcgetattr(STDIN_FILENO, &terminal) == 0) {
        cfmakeraw(&terminal);
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal);
    }
    while (bridge.status == RUNNING) {
        struct pollfd watched[] = {{channel, POLLIN},
                                   {open_log, POLLIN},
                                   {signals, POLLIN},
                                   {bridge.wants_input ? STDIN_FILENO : -1, POLLIN}};

        if (poll(watched, COUNT_OF(watched), bridge.guest_is_up ? -1 : BOOT_TIMEOUT_MS) == 0)
            report_failure(&bridge, log, "did not come up within two minutes");
        if (watched[1].revents && !read_log(&bridge, log))
            open_log = -1;
        if (watched[2].revents)
            pass_signal(&bridge, signals);
        if (watched[3].revents)
            pass_input(&bridge);
        if (watched[0].revents && !take_frames(&bridge))
            report_failure(&bridge, log, "stopped before its command had ended");
    }
    return bridge.status;
}
