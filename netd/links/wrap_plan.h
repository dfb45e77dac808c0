/* What netd asks of keyweir-wrap, the first process of a wrapped command's namespaces. */
#pragma once

#define WRAP_FOLDER "/run/keyweir"
#define WRAP_BUNDLE WRAP_FOLDER "/ca.pem"

enum wrap_fd {
    WRAP_FD_NETD = 3, /* for handovers while the two set things up */
    WRAP_FD_PLAN,     /* steps: each a byte, a path with its NUL, and content after its length */
    WRAP_FD_COUNT,
};

enum wrap_step {
    WRAP_CREATE = 1, /* a file under /run */
    WRAP_REPLACE,    /* an existing file by the one whose path is the content */
    WRAP_ADD,        /* a file to a folder that may not exist yet, if that can be done */
    WRAP_PROTECT,    /* read-only, and kept where it is */
    WRAP_HIDE,
    WRAP_VARIABLE, /* for the command; NAME=value stands in place of the path */
};
