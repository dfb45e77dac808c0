/* Covers: mounts that keep a sandbox from seeing or changing one of the host's paths.
 * They are for `wrap`; the file server covers a guest's volumes without mounts. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/nvlist.h"

enum cover_kind {
    COVER_READ_ONLY,
    COVER_HIDE,   /* shows an empty, read-only file or folder */
    COVER_SHADOW, /* shows an empty one that the sandbox may change */
    /* Hides what git tracks by files that cannot be opened, so that git does not commit the files
     * as emptied or deleted. */
    COVER_BLOCK,
    COVER_REPLACE, /* shows `source`, read-only */
    /* Keeps the path from being renamed or removed. It leaves no trace at the path, so links and
     * renames across it still work. */
    COVER_PIN,
    COVER_KIND_LAST = COVER_PIN
};

struct cover {
    enum cover_kind kind;
    const char *path;
    bool is_on_link; /* if `path` is a link, the cover goes on the link and not on its target */
    const char *source;
    /* For a folder, relative paths within it. COVER_BLOCK shows these as files that cannot be
     * opened. The other kinds leave these as they are on the host. */
    const char **names;
};

/* The host's paths that need a cover in every mode. */
struct covered_paths {
    const char **protected; /* read-only to the sandbox */
    const char **hidden;
};

/* Adds the cover to a name-value list, as the nested list `field`. */
void cover_encode(struct buffer *out, const char *field, const struct cover *cover);
/* Borrows the texts. A malformed cover fails the reader. */
struct cover cover_decode(struct nv_reader *in, struct arena *arena);

/* A tmpfs that holds the files and folders which covers show. No path leads to it. */
struct cover_store {
    int root;
    size_t node_count;
};

/* Mounts the store on a folder, which looks empty afterwards. */
MUST_USE struct result cover_store_open(struct cover_store *store, const char *mount_point,
                                        struct error *err);

/* `target` is an O_PATH descriptor of what is to be covered. On failure errno tells the cause, and
 * ENOENT means that the target was removed or replaced meanwhile. */
MUST_USE struct result cover_lay(struct cover_store *store, const struct cover *cover, int target);
