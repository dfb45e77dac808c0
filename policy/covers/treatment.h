/* Decides how a path in a volume is treated. The file server, `check` and `apply` all ask here. */
#pragma once

#include "policy/covers/git_layout.h"
#include "policy/covers/rules.h"

/* All false means shared. A file whose content is searched may yet turn out redacted or hidden. */
struct treatment {
    bool is_hidden;
    bool is_shadowed;
    bool is_run_by_git; /* and so shadowed */
    bool is_in_git_folder;
    bool stays_on_host; /* it may be changed or replaced there, but not removed */
    bool is_exposed;
    /* `apply` is about to move it into place. It is hidden only while it has this name. */
    bool is_staged;
    /* Shadowed unless git tracks the path, even while it holds no key. */
    bool is_local_dotenv;
    /* Named as an editor's draft, which may become any file. Its treatment does not follow it. */
    bool is_draft;
    /* Redacted even if its bytes are committed. */
    bool is_secret_source;
    /* This name matters to what is below it. A folder cannot be moved from here or to here in one
     * step, and a link that is put here must not reach the host. */
    bool is_landmark;
    enum content_kind content; /* for a folder: of each file in it */
};

/* `path` is the host's, absolute and without links. `type` is the S_IFMT part of the mode of what
 * is there, or is to be put there. */
struct treatment treatment_of(const struct cover_rules *rules, const char *path, mode_t type,
                              const struct host_probe *probe);

/* Whether each path below one folder is treated as its namesake below the other. */
bool folders_are_treated_alike(const struct cover_rules *rules, const char *one, const char *other,
                               const struct host_probe *probe);

/* A probe that looks at this process's own files. */
extern const struct host_probe own_files_probe;
