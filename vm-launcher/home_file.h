/* A file for the home folder of a sandbox's user. */
#pragma once

#include "base/span.h"

enum home_file_action {
    HOME_FILE_REPLACE,
    HOME_FILE_CREATE, /* only if the sandbox has no such file from an earlier run */
    HOME_FILE_REMOVE,
    HOME_FILE_ACTION_LAST = HOME_FILE_REMOVE
};

struct home_file {
    const char *path; /* from the home folder on */
    struct span content;
    bool is_executable;
    enum home_file_action action;
};
