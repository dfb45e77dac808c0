/* Tells a guest about the user's language and terminal. */
#pragma once

#include "base/buffer.h"
#include "base/texts.h"

/* Adds those of this process's variables. */
void terminal_add_variables(struct arena *arena, const char ***env);

/* Adds the host's terminfo entry for TERM to a list of files for the home folder. Images lack those
 * of newer terminals. */
void terminal_add_description(struct arena *arena, struct buffer *list);
