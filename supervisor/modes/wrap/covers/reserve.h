/* Keeps a wrapped command from creating start-up files that do not exist yet. A mount needs
 * something to cover, so keyweir reserves each such name while the command runs.
 *
 * An empty ~/.bash_profile would keep bash from reading ~/.profile. So a file's name is reserved
 * with a dangling link, which shells treat as a missing file. The link points into a folder that is
 * read-only in the sandbox. If the user writes through the link from outside, that file is moved
 * into place afterwards. */
#pragma once

#include "base/paths.h"

#define RESERVED_FOLDER ".keyweir-reserved"

/* All of a user's wrapped commands share the reservations, and the last to end removes them. */
struct reservations {
    struct path folder;
    int lock; /* -1 if the home folder is not writable; the command cannot write there either */
};

/* `home` is absolute, with links followed. */
MUST_USE struct result reservations_open(struct reservations *reservations, const char *home,
                                         struct error *err);
/* The folder above `path` must exist. Does nothing where the user cannot write. */
MUST_USE struct result reserve(const struct reservations *reservations, const char *path,
                               bool is_folder, struct error *err);
void reservations_close(struct reservations *reservations);
