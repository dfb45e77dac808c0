/* Looks at a terminal's modes. */
#pragma once

#include <stdbool.h>
#include <termios.h>

/* Whether a program has asked this terminal for single keys, or for no echo. */
static inline bool terminal_wants_keys(int fd)
{
    struct termios modes;

    return tcgetattr(fd, &modes) == 0 && (modes.c_lflag & (ICANON | ECHO)) != (ICANON | ECHO);
}

/* Whether it passes on single keys, as for an editor, and not whole lines. */
static inline bool terminal_is_raw(int fd)
{
    struct termios modes;

    return tcgetattr(fd, &modes) == 0 && !(modes.c_lflag & ICANON);
}
