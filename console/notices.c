/* Holds messages until screen.h finds a place for them. */
#include "console/notices.h"

#include <poll.h>
#include <stdio.h>
#include <sys/queue.h>
#include <termios.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "console/screen.h"

/* These are xterm's, and most terminals have them. Others ignore them. */
#define SAVE_TITLE "\033[22;2t"
#define RESTORE_TITLE "\033[23;2t"
#define SET_TITLE "\033]2;%s\a"
/* This is iTerm2's, which kitty, WezTerm and Ghostty have too. */
#define NOTIFY_DESKTOP "\033]9;%s\a"

enum {
    HELD_MAX = 256,
    RETRY_US = 250 * 1000, /* no event tells of a change of a terminal's modes */
    TITLE_MS = 60 * 1000,
    TITLE_LEN_MAX = 200,
};

struct held_notice {
    STAILQ_ENTRY(held_notice) link;
    bool lapses;
    char text[];
};

struct notices {
    struct notices_setup setup;
    bool is_terminal;
    struct screen screen;
    STAILQ_HEAD(, held_notice) held;
    size_t held_count;
    struct event *retry;

    char title[TITLE_LEN_MAX + 1];
    uint64_t title_until_ms;
    bool is_title_shown;
    bool must_notify_desktop;
};

static bool needs_carriage_return(void)
{
    struct termios modes;

    return tcgetattr(STDERR_FILENO, &modes) == 0 && !(modes.c_oflag & OPOST);
}

void notice_print(const char *text)
{
    CLEANUP(buffer_free) struct buffer safe = {0};
    CLEANUP(buffer_free) struct buffer lines = {0};
    const char *ending = needs_carriage_return() ? "\r\n" : "\n";

    text_for_terminal(&safe, span_of(text));
    for (struct span rest = buffer_span(&safe); rest.len;) {
        struct span line = span_split(&rest, '\n');

        buffer_printf(&lines, "%s%.*s%s", lines.len ? "" : "keyweir: ", SPAN_FORMAT(line), ending);
    }
    if (safe.failed || lines.failed)
        notice("out of memory");
    else
        fputs(buffer_text(&lines), stderr);
}

/* A reader that has stopped must not stop the event loop. */
static bool would_block(void)
{
    return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) == 0;
}

static bool is_raw(const struct notices *notices)
{
    return notices->is_terminal && notices->setup.is_raw(notices->setup.context);
}

static bool takes_line(const struct notices *notices, const struct screen *screen, bool raw,
                       uint64_t now_ms)
{
    return notices->is_terminal ? screen_takes_line(screen, raw, now_ms)
                                : screen_is_at_line_start(screen);
}

static bool has_titles(const struct notices *notices)
{
    const char *kind = getenv("TERM");
    pid_t foreground = tcgetpgrp(STDERR_FILENO);

    return notices->is_terminal && kind && *kind && strcmp(kind, "dumb") != 0 &&
           (foreground <= 0 || foreground == getpgrp());
}

void notices_restore_title(struct notices *notices)
{
    if (notices->is_title_shown)
        fputs(RESTORE_TITLE, stderr);
    notices->is_title_shown = false;
}

static void update_title(struct notices *notices)
{
    bool is_wanted = notices->held_count && clock_ms() < notices->title_until_ms;

    if (is_wanted == notices->is_title_shown || !screen_takes_sequence(&notices->screen) ||
        would_block())
        return;
    notices_restore_title(notices);
    if (!is_wanted || !has_titles(notices))
        return;
    fprintf(stderr, SAVE_TITLE SET_TITLE, notices->title);
    if (notices->must_notify_desktop)
        fprintf(stderr, NOTIFY_DESKTOP, notices->title);
    notices->is_title_shown = true;
    notices->must_notify_desktop = false;
}

/* A later line is left out unless it fits whole, since it may be a command to copy. */
static void set_title(struct notices *notices, const char *text)
{
    CLEANUP(buffer_free) struct buffer title = {0};
    struct span rest = span_of(text);

    buffer_add(&title, SPAN("keyweir: "));
    text_as_ascii(&title, span_split(&rest, '\n'));

    size_t first_line = title.len < TITLE_LEN_MAX ? title.len : TITLE_LEN_MAX;

    buffer_add(&title, rest.len ? SPAN("; ") : SPAN(""));
    text_as_ascii(&title, span_trim(span_split(&rest, '\n')));
    span_to_string(
        span_first(buffer_span(&title), title.len > TITLE_LEN_MAX ? first_line : title.len),
        notices->title, sizeof notices->title);
    if (screen_takes_sequence(&notices->screen) && !would_block())
        notices_restore_title(notices);
    /* A burst of messages gets one notification. */
    notices->must_notify_desktop |= clock_ms() >= notices->title_until_ms;
    notices->title_until_ms = clock_ms() + TITLE_MS;
}

static struct held_notice *take_first(struct notices *notices)
{
    struct held_notice *first = STAILQ_FIRST(&notices->held);

    STAILQ_REMOVE_HEAD(&notices->held, link);
    notices->held_count--;
    return first;
}

static void print_held(struct notices *notices)
{
    while (notices->held_count &&
           takes_line(notices, &notices->screen, is_raw(notices), clock_ms()) && !would_block()) {
        AUTO_FREE struct held_notice *first = take_first(notices);

        notice_print(first->text);
        notices->title_until_ms = 0;
    }
}

void notices_retry(struct notices *notices)
{
    print_held(notices);
    update_title(notices);
    if ((notices->held_count || notices->is_title_shown) && !evtimer_pending(notices->retry, NULL))
        evtimer_add(notices->retry, &(struct timeval){.tv_usec = RETRY_US});
}

static void on_retry(evutil_socket_t fd, short what, void *notices)
{
    (void)fd, (void)what;
    notices_retry(notices);
}

void notices_add(struct notices *notices, const char *text, bool lapses)
{
    size_t size = strlen(text) + 1;
    struct held_notice *held = notices->held_count < HELD_MAX ? malloc(sizeof *held + size) : NULL;

    if (!held) {
        if (!lapses)
            notice_print(text);
        return;
    }
    held->lapses = lapses;
    memcpy(held->text, text, size);
    STAILQ_INSERT_TAIL(&notices->held, held, link);
    notices->held_count++;
    print_held(notices);
    if (notices->held_count)
        set_title(notices, text);
    notices_retry(notices);
}

static bool may_change_title(struct span output)
{
    return span_find(output, SPAN("\033]0;")) || span_find(output, SPAN("\033]2;")) ||
           span_find(output, SPAN("\033[22;")) || span_find(output, SPAN("\033[23;"));
}

size_t notices_before_output(void *context, struct span bytes)
{
    struct notices *notices = context;

    if (!notices->held_count)
        return bytes.len;
    /* Ours steps aside, so that the command's latest title is the one to be restored. */
    if (screen_takes_sequence(&notices->screen) && may_change_title(bytes))
        notices_restore_title(notices);

    struct screen ahead = notices->screen;
    const bool raw = is_raw(notices);
    const uint64_t now_ms = clock_ms();
    size_t len = 0;

    do
        screen_feed(&ahead, span_bytes(bytes.data + len++, 1), now_ms);
    while (len < bytes.len && !takes_line(notices, &ahead, raw, now_ms) &&
           (notices->is_terminal || bytes.data[len - 1] != '\n'));
    return len;
}

void notices_after_output(void *context, struct span bytes)
{
    struct notices *notices = context;
    const char *newline = notices->is_terminal ? NULL : memrchr(bytes.data, '\n', bytes.len);

    /* In a file or a pipe only the last line counts, which also keeps bulk output cheap. */
    if (newline) {
        notices->screen = (struct screen){0};
        bytes = span_after(bytes, (size_t)(newline + 1 - bytes.data));
    }
    screen_feed(&notices->screen, bytes, clock_ms());
    if (notices->held_count || notices->is_title_shown)
        notices_retry(notices);
}

struct notices *notices_new(const struct notices_setup *setup)
{
    struct notices *notices = calloc(1, sizeof *notices);

    if (!notices)
        return NULL;
    notices->setup = *setup;
    notices->is_terminal = isatty(STDERR_FILENO);
    STAILQ_INIT(&notices->held);
    if (!(notices->retry = evtimer_new(setup->loop, on_retry, notices)))
        free(MOVE(notices));
    return notices;
}

void notices_finish(struct notices *notices)
{
    if (!notices)
        return;
    notices_restore_title(notices);
    for (bool is_in_line = notices->screen.is_line_used; notices->held_count;) {
        AUTO_FREE struct held_notice *first = take_first(notices);

        if (first->lapses)
            continue;
        if (is_in_line)
            fputs(needs_carriage_return() ? "\r\n" : "\n", stderr);
        is_in_line = false;
        notice_print(first->text);
    }
    event_free(notices->retry);
    free(notices);
}
