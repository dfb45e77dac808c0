/* Finds the branches that a guest has made or moved in private volumes. It reads git's files
 * itself, so that nothing obeys the guest's settings. */
#pragma once

#include "vm-launcher/changes/run.h"

#define UNFETCHED_HINT "the guest has made commits or branches; 'keyweir fetch %s' brings them in"

struct tip {
    struct tip *next;
    const char *name;   /* a branch, `stash`, `HEAD`, or `HEAD-NAME` for a linked worktree */
    const char *commit; /* in hexadecimal */
    bool is_fetched;
};

struct repository_tips {
    struct repository_tips *next;
    const char *git_folder; /* the host's path, which need not exist */
    struct tip *tips;
    const char *problem; /* why some refs could not be read, or NULL */
};

/* Only repositories with tips or a problem are listed. The list is in the run's arena. */
struct repository_tips *refs_find(struct run *run);
bool refs_are_unfetched(struct run *run);
/* The name that a tip gets on the host, after refs/remotes/. */
const char *refs_remote_name(struct run *run, const char *name);
