/* Passes Ctrl-C and Ctrl-\ on to the shell that started keyweir. A shell leaves its loop or script
 * only if it got the signal itself, and the command that it waited for died of that signal. */
#pragma once

/* `number` is SIGINT or SIGQUIT. */
typedef void interrupt_key_hook(void *context, int number);

/* Starts to tell a terminal's SIGINT and SIGQUIT from those that a program sends. Call it after
 * libevent has set its handlers for both. */
void interrupt_watch(void);
/* The key for this signal was typed in raw mode, so no process of this job got the signal. */
void interrupt_note_key(int number);
/* The command did not exit, but died of a signal. */
void interrupt_note_death(void);

/* Call it just before exiting with `status`. If the command died of the terminal's signal, this
 * process dies of it too, and the rest of its job gets the signal. Otherwise it returns. */
void interrupt_pass_on(int status);
