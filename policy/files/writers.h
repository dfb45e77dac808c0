/* Remembers where sandboxes could write on the host, and when, so that a Sandboxfile can be told
 * from one that only the user could have written. Times are nanoseconds of CLOCK_REALTIME. */
#pragma once

#include "policy/sandbox.h"

/* In the state folder. */
#define WRITERS_FOLDER "writers"

/* A running sandbox's entry. A zeroed struct has none. */
struct writer {
    uint64_t id;
    int lock;
};

/* What a sandbox is about to be able to write. */
struct write_access {
    const char *const *folders; /* its writable volumes */
    bool is_everywhere;         /* all that the user can write, as under `wrap` */
    const char *own_file;       /* its Sandboxfile, if that is kept from it; else NULL */
};

MUST_USE struct result writer_begin(struct writer *writer, const struct write_access *access,
                                    struct error *err);
/* Call it once the sandbox has ended. Without it, as after a crash, the next reader of the entries
 * notes the end. */
void writer_end(struct writer *writer);

/* Notes that `apply` is about to put a sandbox's file at `path`. */
MUST_USE struct result writers_note_applied(const char *path, bool must_sync, struct error *err);

/* Whether a sandbox could have written the settings in a repository's own folder, which has no
 * links. */
MUST_USE struct result writers_could_set_remotes(const char *git_folder, bool *could_write,
                                                 struct error *err);

/* Whether a sandbox could have made one of the `links` that lead to `target`, to reach beyond its
 * volume or its covers. They may be git's pointer files. The folders in these paths are no links.
 */
MUST_USE struct result writers_could_link(const char *const *links, const char *target,
                                          bool *could_link, struct error *err);

/* When keyweir read the text that it last accepted of a file. Both are 0 if there is none. */
struct read_times {
    uint64_t first;
    uint64_t latest;
};

/* Whether a sandbox could have written the file at `path` since, itself or by a commit that
 * the host's git has checked out. The folders in `path` are no links. */
MUST_USE struct result writers_could_write(const char *path, struct read_times read,
                                           bool *could_write, struct error *err);
