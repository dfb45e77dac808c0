/* Finds a repository's folders by their names alone, as gitrepository-layout(5) has them. */
#pragma once

#include "base/arena.h"

struct git_folders {
    const char *work_tree; /* or NULL */
    const char *own;       /* has HEAD */
    const char *common;    /* has the settings, the hooks and the objects */
    const char **links;    /* on the way to those */
};

/* `folder` is a work tree or a repository's own folder. False if it is neither. */
bool git_folders_at(struct arena *arena, const char *folder, struct git_folders *found);
/* Finds the nearest work tree above `path`. */
bool git_folders_above(struct arena *arena, const char *path, struct git_folders *found);
