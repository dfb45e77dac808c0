/* Ctrl-C and Ctrl-\ as our caller must see them. A shell goes on with its loop or script unless it
 * got the signal itself, and the command that it waited for died of it. */
#pragma once

/* Call it once libevent handles SIGINT and SIGQUIT: it tells the terminal's from a program's. */
void interrupt_watch(void);
/* The key for this signal was typed while the terminal was raw, so nobody here got the signal. */
void interrupt_note_key(int number);
/* The command did not exit, but died of a signal. */
void interrupt_note_death(void);

/* The last thing before exiting with `status`. If the command died of the terminal's signal, so
 * does this process, and the rest of its job gets the signal too. Otherwise it returns. */
void interrupt_pass_on(int status);
