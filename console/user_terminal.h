/* The terminal that keyweir was started on. While the command runs, the terminal is in raw mode and
 * keyweir relays its keys. For this folder alone. */
#pragma once

#include <event2/event.h>

#include "base/error.h"
#include "console/interrupt.h"

/* Where the typed keys go. */
enum key_target {
    KEYS_TO_PTY,  /* to a new pseudo-terminal, for a process on this host */
    KEYS_TO_PIPE, /* to a pipe, for a guest that makes a terminal of its own */
};

struct user_terminal;

/* Whether standard input is a terminal, and this process is in its foreground job. A background job
 * would be stopped for using the terminal. */
bool user_terminal_is_ours(void);

/* `sandbox_end` becomes the command's standard input. Close it and `terminal` even after a
 * failure. */
MUST_USE struct result user_terminal_open(struct event_base *loop, enum key_target target,
                                          struct user_terminal **terminal, int *sandbox_end,
                                          struct error *err);
/* Restores the terminal's modes. `terminal` may be NULL. */
void user_terminal_close(struct user_terminal *terminal);

/* The master side of the pseudo-terminal, or -1 with KEYS_TO_PIPE. */
int user_terminal_pty(const struct user_terminal *terminal);
bool user_terminal_is_raw(const struct user_terminal *terminal);
/* Gives the pseudo-terminal the size of the user's terminal. */
void user_terminal_copy_size(const struct user_terminal *terminal);

/* Gives the terminal its own modes back, before this process stops. */
void user_terminal_restore(struct user_terminal *terminal);
/* Makes the terminal raw again, now or as soon as this process may use it. */
void user_terminal_resume(struct user_terminal *terminal);
/* The command needs single keys, so the terminal is no longer left to a pager. */
void user_terminal_want_keys(struct user_terminal *terminal);
/* Relays what has been typed so far, without waiting for the event loop. */
void user_terminal_relay_keys(struct user_terminal *terminal);
void user_terminal_watch_interrupts(struct user_terminal *terminal, interrupt_key_hook *hook,
                                    void *context);
