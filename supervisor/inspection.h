/* Has the host's folders that a sandbox gets searched for credentials, and tells the user what is
 * covered there. */
#pragma once

#include "base/child.h"
#include "supervisor/supervisor.h"
#include "vm-launcher/inspect/client.h"

struct inspection {
    struct child process; /* keyweir-inspect */
    int socket;
    struct arena arena;
    struct volume_scan scan;
};

#define INSPECTION_UNSTARTED ((struct inspection){.socket = -1})

/* `roots` are folders or files, absolute and without links. `rules` comes with keyweir's own paths
 * and the literal paths of `hide`. This adds the rest of what the Sandboxfile says (patterns,
 * `expose` and dotenv sources) and what the search finds. The process goes on answering. */
MUST_USE struct result inspection_run(struct supervisor *supervisor, const char *const *roots,
                                      struct cover_rules *rules, struct inspection *inspection,
                                      struct error *err);
void inspection_free(struct inspection *inspection);
