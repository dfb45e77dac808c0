/* Where things are made before they take their place: an empty folder, for one process at a time.
 * What a killed one left there is removed by the next. For vm-launcher/ alone. */
#pragma once

#include "base/folders.h"
#include "base/span.h"

struct staging_dir {
    int lock; /* -1 until it is open */
    struct path path;
};

/* The folder `name` in `parent`. Waits for whoever has it. */
MUST_USE struct result staging_open(struct staging_dir *staging, const char *parent,
                                    const char *name, struct error *err);
void staging_close(struct staging_dir *staging);

/* Runs a script for sh there. Without `env`, it gets no variable of ours but PATH: others may hold
 * secrets. It has told the user what went wrong, and `err` is the caller's to word. */
MUST_USE struct result staging_run(const struct staging_dir *staging, struct span script,
                                   const char *const *arguments, char *const *env,
                                   struct error *err);
/* The same, with no variable but PATH, and with `output` as its standard output. */
MUST_USE struct result staging_run_into(const struct staging_dir *staging, struct span script,
                                        const char *const *arguments, int output,
                                        struct error *err);

/* Removes a file, or a folder with all in it. */
bool remove_tree(const char *path);
