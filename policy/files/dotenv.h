/* Reads dotenv files, in what the usual libraries and shells have in common. */
#pragma once

#include "base/buffer.h"

enum dotenv_dialect {
    DOTENV_VARIABLES,
    /* Tools' settings, as in .npmrc: a name may have any character, and needs no '=' after it. */
    DOTENV_SETTINGS,
};

/* Its spans lie in the text. */
struct dotenv_entry {
    struct span name;
    struct span value; /* as written, without its quotes */
    char quote;        /* or 0 */
    bool is_commented_out;
};

/* Takes the next entry out of `rest`, and what precedes it. False if there is none. */
bool dotenv_next(struct span *rest, enum dotenv_dialect dialect, struct dotenv_entry *entry);
/* Finds the last entry of that name, which is the one that counts. */
bool dotenv_find(struct span text, const char *name, struct dotenv_entry *entry);
/* Adds the value as a program gets it, except that no variable is expanded. */
void dotenv_add_value(struct buffer *out, const struct dotenv_entry *entry);
