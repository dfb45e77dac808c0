/* A sandbox can make a terminal send replies, which arrive as if they were typed, and can show a
 * false question just before the true one. It cannot know a random code, so the answer is one. */
#include "console/confirm.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

#include "base/error.h"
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

/* Returns why there is no line, or NULL if there is one. */
static const char *read_line(char *room, size_t size, struct span *line)
{
    int ready = poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, PATIENCE_MS);
    ssize_t len = ready > 0 ? read(STDIN_FILENO, room, size) : 0;
    struct span typed = span_bytes(room, len > 0 ? (size_t)len : 0);

    *line = span_trim(span_split(&typed, '\n'));
    if (ready < 0)
        return "Ctrl-C is no answer here";
    return len > 0 ? NULL : "there was no answer";
}

bool confirm_by_code(const char *action)
{
    for (int left = TRIES_MAX - 1; left >= 0; left--) {
        char code[CODE_LEN + 1];
        char room[64];

        random_text(code, CODE_LEN, "abcdefghjkmnpqrstuvwxyz23456789");
        tcflush(STDIN_FILENO, TCIFLUSH);
        fprintf(stderr, PLAIN_TEXT "\nkeyweir: to %s, type %s (or 'no'): ", action, code);

        struct span answer;
        const char *why_none = read_line(room, sizeof room, &answer);

        if (span_is_nocase(answer, code))
            return true;
        if (span_is_nocase(answer, "no") || span_is_nocase(answer, "n"))
            return false;
        if (why_none)
            fputc('\n', stderr);
        notice("%s; %d of %d tries left", why_none ? why_none : "that is not the code", left,
               TRIES_MAX);
    }
    return false;
}
