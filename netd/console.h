/* A sandbox's standard streams. Its output is masked on the way, and it gets a terminal of its own
 * in place of the user's, so that it cannot type into that. */
#pragma once

#include <event2/event.h>

#include "vault/lease.h"

struct console;

/* `stdio` is for the sandbox, and stays open until console_let_go(). */
MUST_USE struct result console_open(struct event_base *loop, const struct leases *leases,
                                    struct console **console, int stdio[3], struct error *err);
void console_let_go(struct console *console);

/* The user's terminal has a new size. */
void console_resize(const struct console *console);

/* Writes what is left, which may block, and gives the terminal back. */
void console_close(struct console *console);
