/* Has the host's folders that a sandbox gets searched for credentials, and tells the user what is
 * covered there. */
#pragma once

#include "base/child.h"
#include "supervisor/supervisor.h"
#include "vm-launcher/inspect/client.h"
#include "vm-launcher/inspect/process.h"

enum {
    /* In names, of which a folder counts as several. The file server needs no search to cover a
     * file, but it learns from the search which covered files have other names. */
    VOLUME_SCAN_LIMIT = 400 * 1000
};

struct inspection {
    struct child process; /* keyweir-inspect */
    int socket;
    struct arena arena;
    struct volume_scan scan;
};

#define INSPECTION_UNSTARTED ((struct inspection){.socket = -1})
/* The end of a notice, for `lacks_libgit2`. */
#define LACKS_LIBGIT2 "; committed files are covered too, until libgit2 is installed"

/* `roots` are folders or files, absolute and without links. `rules` comes with keyweir's own paths
 * and the literal paths of `hide`. This adds the rest of what the Sandboxfile says (patterns,
 * `expose` and dotenv sources) and what the search finds. The process goes on answering. */
MUST_USE struct result inspection_run(struct supervisor *supervisor, const char *const *roots,
                                      struct cover_rules *rules, struct inspection *inspection,
                                      struct error *err);
void inspection_free(struct inspection *inspection);
/* As text, since a sandbox may have chosen it. Relative to the current folder, if it lies there. */
void add_path_for_user(struct buffer *out, const char *path);

/* The steps of inspection_run(), which need no supervisor and print nothing. */

/* Adds the rules for the Sandboxfile's `expose` and dotenv sources. */
MUST_USE struct result inspection_add_exceptions(const struct sandbox *sandbox,
                                                 struct cover_rules *rules, struct error *err);
/* Starts the process, and has it search the volumes. */
MUST_USE struct result inspection_search(const struct inspector_setup *setup,
                                         struct cover_rules *rules, struct inspection *inspection,
                                         struct error *err);
