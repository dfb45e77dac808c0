/* A command's standard streams. Its output is masked on the way, and it never gets the user's
 * terminal, so that it cannot type into that. */
#pragma once

#include <event2/event.h>

#include "vault/lease.h"
#include "vm-launcher/protocol.h"

enum console_kind {
    CONSOLE_OF_HOST,  /* for a process here, which gets a terminal of its own */
    CONSOLE_OF_GUEST, /* pipes that never block; the guest makes the terminal */
    CONSOLE_DETACHED, /* the same, with input that never comes and output that is capped */
};

/* What the command is to get. */
struct console_streams {
    int fds[3];
    struct job_start layout;
};

struct console;

/* `leases` may be NULL. `streams` stay open until console_let_go(). */
MUST_USE struct result console_open(struct event_base *loop, enum console_kind kind,
                                    const struct leases *leases, struct console **console,
                                    struct console_streams *streams, struct error *err);
void console_let_go(struct console *console);

/* The user's terminal has a new size. */
void console_resize(const struct console *console);

/* As notice(), also while the terminal is raw. */
void console_notice(const struct console *console, const char *text);

/* Job control. We got SIGTSTP, and are passing it on. */
void console_expect_stop(struct console *console);
/* The command has stopped. If that concerns a shell, this gives the terminal back and stops this
 * process too. It then returns true, and the caller is to continue the command. */
MUST_USE bool console_suspend(struct console *console);
/* We got SIGCONT. Takes the terminal again, now or once we are in the foreground. */
void console_resume(struct console *console);

/* A guest's command has asked its terminal for single keys, or for no echo. */
void console_want_keys(struct console *console);

/* Writes what is left, which may block. Fails if any output was lost. If it was only that nobody
 * read on, a `status` of 0 becomes that of SIGPIPE. */
MUST_USE struct result console_finish(struct console *console, int *status, struct error *err);
/* Gives the terminal back. */
void console_close(struct console *console);
