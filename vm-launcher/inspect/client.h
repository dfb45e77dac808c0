/* Asks keyweir-inspect, which reads what is in the volumes: settings, keys and git's objects. A
 * sandbox may have written all of that. So the program can only read, and only the volumes, and
 * its answers can add covers but lift none that a rule has laid. */
#pragma once

#include "base/error.h"
#include "policy/covers/rules.h"

enum {
    /* A larger file is not searched. It is shared if it is a CONTENT_MAYBE_KEY, and else hidden. */
    INSPECTED_SIZE_MAX = 1 << 20
};

/* What its answers may add to the rules. */
#define INSPECTOR_EFFECTS (EFFECT_RUN_BY_GIT | EFFECT_INSPECT | EFFECT_CALLED_BY_HOOK)

enum file_verdict {
    FILE_HIDDEN,
    FILE_REDACTED,
    FILE_AS_IS, /* it holds no key, or its very bytes are committed */
    FILE_VERDICT_LAST = FILE_AS_IS
};

struct inspected_file {
    const char *path; /* the host's */
    enum content_kind content;
    bool is_secret_source; /* as in struct treatment */
    struct span bytes;
};

/* Each call blocks. `socket` leads to the program. */

/* For FILE_REDACTED, adds the text that the sandbox may see to `redacted`. */
MUST_USE struct result inspector_judge(int socket, const struct inspected_file *file,
                                       enum file_verdict *verdict, struct buffer *redacted,
                                       struct error *err);

/* Whether the commit that is checked out has a file or a folder at `path`. */
MUST_USE struct result inspector_is_tracked(int socket, const char *path, bool *is_tracked,
                                            struct error *err);

/* Adds the rules for one repository: for the folder of its hooks, the settings that it includes,
 * the targets of links among those, and the scripts that its hooks call. `folder` is a work tree or
 * a repository's own folder. */
MUST_USE struct result inspector_study_repository(int socket, const char *folder,
                                                  struct cover_rules *rules, struct error *err);

/* What a search of the volumes has found. The lists hold the host's paths. */
struct volume_scan {
    const char **redacted;
    const char **hidden;  /* a folder stands for all that is in it */
    const char **blocked; /* those among or below `hidden` that git tracks */
    /* Covered or shadowed files that have further hard links. */
    const char **linked;
    bool is_incomplete; /* the volumes have more folders than are searched */
};

/* Searches the volumes. Adds the rules for each repository, and for the targets of covered links.
 */
MUST_USE struct result inspector_scan(int socket, struct arena *arena, struct cover_rules *rules,
                                      struct volume_scan *scan, struct error *err);
