/* keyweir's messages on a standard error that a command writes to as well. A message waits while it
 * would garble the command's output. Meanwhile a terminal shows it as its title. For this folder
 * alone. */
#pragma once

#include <event2/event.h>

#include "base/span.h"

struct notices_setup {
    struct event_base *loop;
    /* Whether some program is reading single keys from the terminal. */
    bool (*is_raw)(void *context);
    void *context;
};

struct notices;

/* NULL without memory. */
struct notices *notices_new(const struct notices_setup *setup);
/* If `lapses` is set, the message is dropped if it still waits at notices_finish(). */
void notices_add(struct notices *notices, const char *text, bool lapses);
/* Prints at once. */
void notice_print(const char *text);

/* A pump calls these around each write of the command's output to that same file, with the notices
 * as `context`. The first returns how many of the bytes to write now. */
size_t notices_before_output(void *context, struct span bytes);
void notices_after_output(void *context, struct span bytes);

/* Prints what may be printed by now. */
void notices_retry(struct notices *notices);
void notices_restore_title(struct notices *notices);
/* The command's output has ended. Prints what still waits, and frees `notices`, which may be NULL.
 */
void notices_finish(struct notices *notices);
