/* Files that keyweir places in the sandbox user's home folder before the command starts: an agent's
 * settings, and its login with placeholders. The sandbox may change or replace them. */
#pragma once

#include "base/arena.h"
#include "vm-launcher/home_file.h"

struct home_files {
    struct home_file *items;
    size_t count;
};

/* Copies the file into the arena. A failure marks the arena. */
void home_files_add(struct home_files *files, struct arena *arena, struct home_file file);
