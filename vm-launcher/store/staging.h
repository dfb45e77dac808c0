/* A staging folder is an empty, locked folder in which a file is built before it is moved into
 * place. The next process removes what a killed one left there. For vm-launcher/ alone. */
#pragma once

#include "base/folders.h"
#include "base/span.h"

struct staging_dir {
    int lock; /* -1 until it is open */
    struct path path;
};

/* Opens the folder `name` in `parent`, and waits if another process has locked it. */
MUST_USE struct result staging_open(struct staging_dir *staging, const char *parent,
                                    const char *name, struct error *err);
void staging_close(struct staging_dir *staging);

/* Runs a sh script in the folder. Without `env` it gets only PATH, because other variables may hold
 * secrets. A script that fails has printed the cause, and the caller adds its context to `err`. */
MUST_USE struct result staging_run(const struct staging_dir *staging, struct span script,
                                   const char *const *arguments, char *const *env,
                                   struct error *err);
/* The same, with no variable but PATH, and with its standard input or its standard output. */
MUST_USE struct result staging_run_from(const struct staging_dir *staging, struct span script,
                                        const char *const *arguments, int input, struct error *err);
MUST_USE struct result staging_run_into(const struct staging_dir *staging, struct span script,
                                        const char *const *arguments, int output,
                                        struct error *err);

/* Removes a file, or a folder and its content. */
bool remove_tree(const char *path);
