/* A sandbox can make a terminal send replies, which arrive as if they were typed, and can show a
 * false question just before the true one. It cannot know a random code, so the answer is one. */
#include "console/confirm.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

#include "base/random.h"
#include "base/span.h"

/* Ends an open control string, and undoes hidden text, other character sets, and lines that do not
 * wrap. */
#define PLAIN_TEXT "\030\033\\\017\033(B\033[0m\033[?7h"

enum {
    CODE_LEN = 4,
    TRIES_MAX = 3,
    PATIENCE_MS = 3 * 60 * 1000,
};

bool confirm_is_possible(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO); /* fails unless it is the controlling terminal */

    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO) &&
           (foreground < 0 || foreground == getpgrp());
}

static void on_interrupt(int number)
{
    (void)number;
}

/* poll() is interrupted despite SA_RESTART. */
void confirm_outlast_interrupts(void)
{
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              NULL);
}

/* Returns an empty line if there is no answer. */
static struct span read_line(char *room, size_t size)
{
    bool is_ready =
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, PATIENCE_MS) > 0;
    ssize_t len = is_ready ? read(STDIN_FILENO, room, size) : 0;
    struct span typed = span_bytes(room, len > 0 ? (size_t)len : 0);

    return span_trim(span_split(&typed, '\n'));
}

bool confirm_by_code(const char *action)
{
    for (int tries = 0; tries < TRIES_MAX; tries++) {
        char code[CODE_LEN + 1];
        char room[64];

        random_text(code, CODE_LEN, "abcdefghjkmnpqrstuvwxyz23456789");
        tcflush(STDIN_FILENO, TCIFLUSH);
        fprintf(stderr, PLAIN_TEXT "\nkeyweir: to %s, type %s (or 'no'): ", action, code);

        struct span answer = read_line(room, sizeof room);

        if (span_is_nocase(answer, code))
            return true;
        if (span_is_nocase(answer, "no") || span_is_nocase(answer, "n"))
            return false;
    }
    return false;
}
