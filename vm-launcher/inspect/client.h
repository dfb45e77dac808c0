/* Asks keyweir-inspect, which reads what is in the volumes: settings, keys and git's objects. A
 * sandbox may have written all of that. So the program can only read, and only the volumes, and
 * its answers can add covers but lift none that a rule has laid. */
#pragma once

#include "base/error.h"
#include "policy/covers/rules.h"

enum {
    /* A larger file is not searched. It is shared if it is a CONTENT_MAYBE_KEY, and else hidden. */
    INSPECTED_SIZE_MAX = 1 << 20,
    /* A placeholder may be longer than its value. A file whose copy grows past this is hidden. */
    REDACTED_COPY_SIZE_MAX = 2 * INSPECTED_SIZE_MAX,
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

/* One of the user's files for an agent. Its name's ending tells its format. */
struct agent_file {
    const char *path;
    struct span bytes;
    /* For the agent's own settings, those to leave out: members in JSON, with dots between the
     * levels, or keys and tables at the top of TOML. Else NULL. */
    const char *const *without;
    const char *const *with; /* objects in JSON to merge into it, in this order; or NULL */
};

/* For FILE_REDACTED, adds the text that the sandbox may get to `cleaned`. */
MUST_USE struct result inspector_clean_agent_file(int socket, const struct agent_file *file,
                                                  enum file_verdict *verdict, bool *had_keys,
                                                  struct buffer *cleaned, struct error *err);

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
    const char **tracked; /* those among `redacted` that git tracks */
    const char **hidden;  /* a folder stands for all that is in it */
    const char **blocked; /* those among or below `hidden` that git tracks */
    /* Covered or shadowed files that have further hard links. */
    const char **linked;
    const char **shadowed;      /* and neither redacted nor hidden; a folder stands for all in it */
    const char **outward_links; /* that have a covered name, and lead out of the volumes */
    bool is_incomplete;         /* the volumes have more folders than are searched */
    bool lacks_libgit2;         /* so no file counts as committed */
};

/* Searches the volumes. Adds the rules for each repository, and for the targets of covered links.
 */
MUST_USE struct result inspector_scan(int socket, struct arena *arena, struct cover_rules *rules,
                                      struct volume_scan *scan, struct error *err);
/* The same in two steps, so that the caller can do other work between them. */
MUST_USE struct result inspector_begin_scan(int socket, const struct cover_rules *rules,
                                            uint64_t *serial, struct error *err);
MUST_USE struct result inspector_finish_scan(int socket, uint64_t serial, struct arena *arena,
                                             struct cover_rules *rules, struct volume_scan *scan,
                                             struct error *err);

/* A file of git's settings that the program may be unable to see, such as ~/.gitconfig. */
struct outer_settings {
    const char *path;
    const char *work_tree; /* that they are for; NULL for all */
    struct span text;
};

/* Has the program remember which hooks and programs the settings name. Adds the files that they
 * include to `includes`, and the folders of hooks to `hook_folders`. */
MUST_USE struct result inspector_learn_settings(int socket, const struct outer_settings *settings,
                                                struct arena *arena, const char ***includes,
                                                const char ***hook_folders, struct error *err);
