/* Holds the names of start-up files that do not exist, since a mount needs something to cover.
 *
 * An empty ~/.bash_profile would keep bash from reading ~/.profile. So a file's stand-in is a link
 * to nothing, which shells take for no file. It points into a folder that is read-only in the
 * sandbox. What the user writes through it from outside is moved into place afterwards. */
#pragma once

#include "base/paths.h"

#define RESERVED_FOLDER ".keyweir-reserved"

/* All of a user's wrapped commands share the reservations, and the last to end removes them. */
struct reservations {
    struct path folder;
    int lock; /* -1 if the home folder cannot be written, by the command either */
};

/* `home` is absolute, with links followed. */
MUST_USE struct result reservations_open(struct reservations *reservations, const char *home,
                                         struct error *err);
/* The folder above `path` must exist. A place that the user cannot write to needs nothing. */
MUST_USE struct result reserve(const struct reservations *reservations, const char *path,
                               bool is_folder, struct error *err);
void reservations_close(struct reservations *reservations);
