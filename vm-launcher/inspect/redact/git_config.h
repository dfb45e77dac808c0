/* Reads git's configuration files, as git-config(1) describes them. Unlike git and libgit2, this
 * tells where each setting lies in the text, and goes on after a line that is wrong. */
#pragma once

#include "base/buffer.h"

/* Set `rest` to the text, and zero the others. All but `value` lie in the text. */
struct git_config_reader {
    struct span rest;
    struct span section; /* without its subsection */
    struct span key;     /* empty if the item is a section's header */
    struct span item;    /* the header, or the setting from its key to the end of its value */
    struct buffer value; /* without quotes and escapes */
};

/* Moves to the next header or setting. False at the end. */
bool git_config_next(struct git_config_reader *reader);
void git_config_reader_free(struct git_config_reader *reader);
/* Adds `value` as it must be written. */
void git_config_add_value(struct buffer *out, struct span value);
