/* A command's standard streams. Real values are masked in its output. The command never gets the
 * user's terminal itself, because it could inject keystrokes into that terminal. */
#pragma once

#include <event2/event.h>

#include "console/interrupt.h"
#include "vault/lease.h"
#include "vm-launcher/protocol.h"

enum console_kind {
    CONSOLE_OF_HOST,  /* for a process on this host, which gets a pseudo-terminal */
    CONSOLE_OF_GUEST, /* non-blocking pipes; the guest makes its own terminal */
    CONSOLE_DETACHED, /* as CONSOLE_OF_GUEST, with no input and with a capped output file */
};

/* The command's standard streams. */
struct console_streams {
    int fds[3];
    struct job_start layout;
};

struct console;

/* `leases` has the values to mask, and may be NULL for a guest. Close `console` even after a
 * failure. */
MUST_USE struct result console_open(struct event_base *loop, enum console_kind kind,
                                    const struct leases *leases, struct console **console,
                                    struct console_streams *streams, struct error *err);
/* Closes keyweir's copies of `streams`. Call it once the command has them. */
void console_close_sandbox_ends(struct console *console);

/* The command writes to one of keyweir's own streams by itself, so nothing can be masked there.
 * `console` may be NULL. */
bool console_has_direct_output(const struct console *console);

/* The user's terminal has a new size. */
void console_resize(const struct console *console);

/* Like notice(), but the text waits while it would garble the command's output: in the middle of a
 * line, or while a program controls the screen. `console` may be NULL. */
void console_notice(const struct console *console, const char *text);
/* The same for a text that is of no use once the command has ended. */
void console_passing_notice(const struct console *console, const char *text);
/* A guest's command has put its terminal into raw mode, or out of it. */
void console_note_raw_mode(struct console *console, bool is_command_raw);

/* Passes on what has been typed so far, without waiting for the event loop. */
void console_relay_keys(const struct console *console);
/* Calls `hook` when Ctrl-C or Ctrl-\ is typed in raw mode. The key is relayed all the same. */
void console_watch_interrupts(const struct console *console, interrupt_key_hook *hook,
                              void *context);

/* Job control. */

/* keyweir got SIGTSTP, and is forwarding it to the command. */
void console_expect_stop(struct console *console);
/* The command has stopped. If a shell is waiting for that, this restores the terminal and stops
 * this process too. It then returns true, and the caller must continue the command. */
MUST_USE bool console_suspend(struct console *console);
/* keyweir got SIGCONT. Takes the terminal again, as soon as this job is in the foreground. */
void console_resume(struct console *console);

/* A guest's command has asked its terminal for single keys, or for no echo. */
void console_want_keys(struct console *console);

/* Writes the remaining output, which may block. Fails if any output was lost. A reader that has
 * left is no failure: as in a shell, a `status` of 0 then becomes that of SIGPIPE. */
MUST_USE struct result console_finish(struct console *console, int *status, struct error *err);
/* Restores the terminal's modes. `console` may be NULL. */
void console_close(struct console *console);
