/* What netd asks of keyweir-wrap, the first process of a wrapped command's namespaces. */
#pragma once

#include "base/buffer.h"

#define WRAP_FOLDER "/run/keyweir"
#define WRAP_BUNDLE WRAP_FOLDER "/ca.pem"

enum wrap_fd {
    /* For handovers while the two set things up. After that, keyweir-wrap sends bytes of
     * enum wrap_news. */
    WRAP_FD_NETD = 3,
    WRAP_FD_PLAN, /* steps: each a byte, a path with its NUL, and content after its length */
    WRAP_FD_COUNT,
};

enum wrap_news {
    WRAP_STOPPED,
    WRAP_KILLED, /* the command died of a signal, which its status alone does not prove */
};

enum wrap_step {
    WRAP_CREATE = 1,   /* a file under /run */
    WRAP_REPLACE,      /* an existing file by the one whose path is the content */
    WRAP_REPLACE_NAME, /* the same, but a link itself, wherever it may lead later */
    WRAP_ADD,          /* a file to a folder that may not exist yet, if that can be done */
    WRAP_PIN,          /* a folder or link is kept from being renamed or removed */
    /* For a folder, the content of these three has the paths in it that stay as they are, each
     * relative and with its NUL. */
    WRAP_PROTECT, /* read-only */
    WRAP_HIDE,
    WRAP_SHADOW, /* by one that the command may change. The first step does so for /run. */
    /* Hides what git tracks, by a file that cannot be opened. For a folder, the content lists those
     * files as above. */
    WRAP_BLOCK,
    WRAP_VARIABLE, /* for the command; NAME=value stands in place of the path */
};

static inline void plan_add(struct buffer *plan, enum wrap_step step, const char *path,
                            struct span content)
{
    buffer_add_number(plan, step, 1);
    buffer_add_string(plan, path);
    buffer_add_prefixed(plan, content, 4);
}
