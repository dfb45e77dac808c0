/* Packs a file or a folder into a stream, and writes what a stream holds. The host and the guest
 * both use it. Files, folders and symbolic links are copied, with modes, times and holes.
 * parsers/copy_stream.h describes the stream. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/span.h"
#include "parsers/copy_stream.h"

enum {
    COPY_DEPTH_MAX = 256,
    COPY_ENTRIES_MAX = 2000000,
};

/* The exit statuses with which the guest's side of a copy reports specific errors. */
enum copy_exit_status {
    COPY_EXIT_NO_SUCH_FILE = 3,
    COPY_EXIT_IS_A_FOLDER = 4,
};

/* The limit for all files of one copy together. Holes take no space, but they take time to hash. */
#define COPY_HOLE_BYTES_MAX (1ULL << 40)

/* Set the options, and leave the counts at zero. */
struct copy {
    uint64_t bytes_max;                                     /* the most to unpack; 0 for no limit */
    void (*on_content)(struct span content, void *context); /* may be NULL */
    void *context;
    bool follows_no_link; /* not even as the last name of the path that is given */
    bool syncs;           /* what is unpacked is on the disk when the call returns */
    bool has_owner;       /* what is unpacked belongs to `user` and `group` */
    uid_t user;
    gid_t group;

    uint64_t bytes; /* including holes */
    uint64_t hole_bytes;
    uint64_t files;
    uint64_t room_taken; /* disk space used by what was unpacked */
};

/* Where the writer gets its steps. `next` blocks. */
struct copy_steps {
    void (*next)(void *context, struct copy_step *step);
    void *context;
};

/* Takes over `stream`. */
MUST_USE struct result copy_pack(const char *source, int stream, struct copy *copy,
                                 struct error *err);

/* As `cp -r` does: into `destination` under `name` if that is a folder, else in its place.
 * The steps are not trusted. Only single names are accepted, and no link among them is followed,
 * so no step can lead out of the destination. */
MUST_USE struct result copy_unpack(struct copy_steps steps, const char *destination,
                                   const char *name, struct copy *copy, struct error *err);

/* The same, with the stream decoded in this process. Only for a stream that the host has packed. */
MUST_USE struct result copy_unpack_trusted(FILE *stream, const char *destination, const char *name,
                                           struct copy *copy, struct error *err);
