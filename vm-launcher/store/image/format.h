/* An image's file: an erofs file system, with our header in the space that erofs leaves at its
 * start, and a description after its end. */
#pragma once

#include "base/error.h"
#include "base/texts.h"

struct image_description {
    const char *digest;
    const char *user; /* these two are empty if the image has none */
    const char *workdir;
    const char **entrypoint;
    const char **command;
    const char **env;
    struct span passwd; /* its /etc/passwd and /etc/group */
    struct span group;
};

/* Writes the header and the description. `end` is where the file system ends. On failure, errno
 * tells the cause. */
MUST_USE struct result image_describe(int fd, uint64_t end,
                                      const struct image_description *description);

/* `what` names the file in an error. The description lies in the arena. */
MUST_USE struct result image_read_description(int fd, const char *what, struct arena *arena,
                                              struct image_description *description,
                                              struct error *err);
