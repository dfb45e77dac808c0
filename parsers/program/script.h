/* Takes the keys out of a shell's start-up file. */
#pragma once

#include "base/buffer.h"

/* Adds `text` without the keys that it recognises, and returns whether there were any. NAME=key
 * becomes NAME="$NAME", so that a shell which reads the file keeps the placeholder. The variables
 * in `exposed` stay. */
bool redact_script(struct span text, const char *const *exposed, struct buffer *out);

/* Without the quotes around it, if it has any. */
struct span unquoted(struct span value);
/* Of the name that `text` starts with. */
size_t variable_name_length(struct span text);
