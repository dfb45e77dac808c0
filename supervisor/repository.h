/* Finds out which files a git repository tracks. This never runs git, because a sandbox may have
 * written the repository's configuration, and that can name programs for git to run. */
#pragma once

#include "base/error.h"
#include "base/texts.h"

struct repository {
    const char *work_tree;     /* "" for the root */
    const char *git_folder;    /* has the index */
    const char *common_folder; /* has the configuration and the objects */
};

/* Finds the nearest repository whose work tree holds `path`, which is absolute and has no links. */
bool repository_find(struct arena *arena, const char *path, struct repository *repository);

/* Lists the first 1000 tracked files at `path` or below. */
MUST_USE struct result repository_tracked(struct arena *arena, const struct repository *repository,
                                          const char *path, const char ***files, struct error *err);
