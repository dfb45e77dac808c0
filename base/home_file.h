/* Files for the home folder of a sandbox's user. The supervisor encodes them, and the sandbox's
 * first process writes them, since an earlier sandbox may have left links there. */
#pragma once

#include "base/error.h"
#include "base/nvlist.h"

enum home_file_action {
    HOME_FILE_REPLACE,
    HOME_FILE_CREATE, /* only if the sandbox has no such file from an earlier run */
    /* A copy of the host's file. It is written when that has changed, so that the sandbox's own
     * edits last until then. It is removed once a run no longer brings it. */
    HOME_FILE_FOLLOW,
    HOME_FILE_REMOVE,
    HOME_FILE_ACTION_LAST = HOME_FILE_REMOVE
};

struct home_file {
    const char *path; /* from the home folder on */
    struct span content;
    bool is_executable;
    enum home_file_action action;
    /* If set, CREATE and REMOVE take a file that lacks this text for no file at all. */
    const char *mark;
};

/* Adds the file to a name-value list that holds only such files. */
void home_file_encode(struct buffer *list, const struct home_file *file);

/* Carries out such a list. After a failure it goes on with the other files. */
MUST_USE struct result home_files_write(struct span list, const char *home, struct error *err);
