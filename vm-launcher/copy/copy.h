/* A file or folder as a stream, for `keyweir cp`; the host and the guest both use it. The stream
 * has single names, never paths, and no link is followed in unpacking it, so it cannot lead out of
 * its destination. Files, folders and symbolic links are copied, with modes, times and holes. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/span.h"

enum {
    COPY_DEPTH_MAX = 256,
    COPY_ENTRIES_MAX = 2000000,
};

/* In all the files of one copy. They take no room, but time to hash. */
#define COPY_HOLE_BYTES_MAX (1ULL << 40)

/* Set the first part, and zero the rest. */
struct copy {
    uint64_t bytes_max;                               /* to unpack; 0 for any number */
    void (*note)(struct span content, void *context); /* may be NULL */
    void *context;
    bool follows_no_link; /* not even as the last name of the path that is given */
    bool syncs;           /* what is unpacked is on the disk when it returns */
    bool has_owner;       /* for what is unpacked */
    uid_t user;
    gid_t group;

    uint64_t bytes; /* holes too */
    uint64_t hole_bytes;
    uint64_t files;
};

/* Each takes over `stream`. */
MUST_USE struct result copy_pack(const char *source, int stream, struct copy *copy,
                                 struct error *err);
/* As `cp -r` does: into `destination` under `name` if that is a folder, else in its place. */
MUST_USE struct result copy_unpack(int stream, const char *destination, const char *name,
                                   struct copy *copy, struct error *err);

/* One file's content, from or to a descriptor. */
MUST_USE struct result copy_pack_content(int from, int stream, struct copy *copy,
                                         struct error *err);
MUST_USE struct result copy_unpack_content(int stream, int to, struct copy *copy,
                                           struct error *err);

/* For these alone. */
struct copy_entry {
    uint32_t mode; /* 0 ends a folder */
    uint32_t name_len;
    int64_t modified;
    /* Then the name. A file's content or a link's target follows, in pieces: each after its length
     * in 4 bytes, and the last one empty. A hole is the length COPY_HOLE, and its size in 8 bytes.
     */
};

#define COPY_HOLE UINT32_MAX

/* Counts content, and passes it to `note`. */
void copy_count(struct copy *copy, struct span content);
MUST_USE struct result copy_count_hole(struct copy *copy, uint64_t size, struct error *err);

enum {
    COPY_PIECE_MAX = 65536
};
