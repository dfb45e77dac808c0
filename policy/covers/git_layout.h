/* Tells from a path whether the host's git could run a program because of what lies there. */
#pragma once

#include <sys/types.h>

#include "base/span.h"

/* Tells whether the host has anything called `name` in `folder`, which is absolute. */
struct host_probe {
    bool (*has)(struct span folder, const char *name, void *context);
    void *context;
};

struct git_role {
    bool is_run;    /* a hook, a setting, or what leads git to either */
    bool is_config; /* it may hold tokens */
    /* A repository that is not called .git is known only by this, so it must stay on the host. */
    bool is_anchor;
    /* Within a repository's own folder. For one that is not called .git, such as a bare one, this
     * is found out only for folders, links, and the names that can matter. */
    bool is_internal;
};

/* `type` is the S_IFMT part of the mode of what is at `path`, or is to be put there. */
struct git_role git_role_of(const char *path, mode_t type, const struct host_probe *probe);
/* Whether git would take `folder` for a repository's own folder. */
bool is_git_folder(struct span folder, const struct host_probe *probe);
