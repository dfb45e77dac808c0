/* Files that keyweir places in the sandbox user's home folder before the command starts: an agent's
 * settings, and its login with placeholders. The sandbox may change or replace them. */
#pragma once

#include "base/home_file.h"
#include "policy/sandbox.h"

/* In the state folder. Under `wrap`, each project's files lie in a folder of their own there, and
 * not in the user's home folder, which has the real login. */
#define HOMES_FOLDER "homes"

static inline bool sandbox_has_own_home(const struct sandbox *sandbox)
{
    return sandbox->agent || sandbox->logins;
}

struct home_files {
    struct buffer list; /* as base/home_file.h encodes it */
};

/* Copies the file. A failure marks the arena. */
static inline void home_files_add(struct home_files *files, struct arena *arena,
                                  struct home_file file)
{
    home_file_encode(&files->list, &file);
    arena->failed |= files->list.failed;
}
