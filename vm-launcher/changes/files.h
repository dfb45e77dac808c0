/* Reaches shadows and the host's files while a guest may be changing both. No link is followed.
 * A path is absolute, or lies beneath `folder`. errno tells the cause of a failure. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "base/sha256.h"
#include "base/texts.h"

/* The bits of a mode that `apply` copies. A file's set-ID bits are not among them. */
static inline mode_t permissions_of(mode_t mode)
{
    return mode & (S_ISDIR(mode) ? ACCESSPERMS | S_ISGID | S_ISVTX : ACCESSPERMS);
}

struct file_place {
    int folder;
    const char *path;
    /* Or NULL. A guest may have put another file at the path since; then it fails with ESTALE. */
    const struct file_state *expected;
};

static inline struct file_place on_host(const char *path)
{
    return (struct file_place){.folder = AT_FDCWD, .path = path};
}

struct file_state {
    mode_t mode; /* 0 if there is no file */
    uid_t owner;
    gid_t group;
    bool has_other_names;
    uint64_t size;
    uint64_t allocated;
    uint64_t inode;
    uint64_t changed_ns;
};

/* These return -1 on failure. A file that is created has mode 0600. */
int place_open(struct file_place place, int flags);
/* Fails for anything but a regular file, without opening it. */
int place_open_regular(struct file_place place, int flags);
/* The folder that holds it, for the *at() calls. */
int place_open_parent(struct file_place place);

/* It is no failure if there is no file, or no folder on the way. */
MUST_USE struct result place_state(struct file_place place, struct file_state *state);
bool place_exists(struct file_place place);
/* Adds a file's bytes or a link's target. More than `max` bytes fail with EFBIG. */
MUST_USE struct result place_read(struct file_place place, size_t max, struct buffer *out);
/* Of what place_read() gives, up to ORIGIN_HASHED_SIZE_MAX bytes. */
MUST_USE struct result place_hash(struct file_place place, struct sha256 *hash);
/* For two files or two links. False if either cannot be read. */
bool places_hold_same(struct file_place one, struct file_place other, mode_t type);
/* The names in a folder, sorted. More than `max` fail with E2BIG. */
MUST_USE struct result place_list(struct file_place place, size_t max, struct arena *arena,
                                  const char ***names);

const char *last_name(const char *path);
/* `path` up to its last slash. */
struct span parent_of(const char *path);
/* `path` as seen from the absolute `folder`, without `.` and `..`. No file is looked at. */
const char *path_resolve(struct arena *arena, struct span folder, const char *path);
/* As git shows a name: in quotes and with escapes, unless it is plain ASCII. */
const char *quoted(struct arena *arena, const char *name);
