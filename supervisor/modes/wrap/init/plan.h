/* What the supervisor asks of keyweir-wrap, the first process of a wrapped command's namespaces.
 * The program's arguments are the command. */
#pragma once

#include "base/cover.h"

#define WRAP_FOLDER "/run/keyweir"
#define WRAP_BUNDLE WRAP_FOLDER "/ca.pem"
/* Stands in for the home folder, for programs that a variable sends there. */
#define WRAP_HOME WRAP_FOLDER "/home"

enum wrap_fd {
    /* The two processes use this for handovers during the set-up. After that, keyweir-wrap sends
     * bytes of enum wrap_report. */
    WRAP_FD_SUPERVISOR = 3,
    WRAP_FD_PLAN, /* a file with a name-value list */
    /* The supervisor sends a struct endpoint, with the sandbox's own address. keyweir-wrap answers
     * with a handover of a socket to the server on that port, or of none. */
    WRAP_FD_CONNECTIONS,
    WRAP_FD_COUNT,
};

enum wrap_report {
    WRAP_STOPPED,
    WRAP_KILLED, /* the command died of a signal, which its status alone does not prove */
};

/* The plan's fields, in the order in which keyweir-wrap carries them out. Each may repeat. */
#define WRAP_RUN_COVER "run_cover" /* the cover that gives the sandbox a /run of its own */
#define WRAP_FILE "file"           /* a file to create in WRAP_FOLDER */
#define WRAP_OVERLAY_FILE \
    "overlay_file" /* a file to add to a folder in /etc, if that can be done */
#define WRAP_SYSTEM_COVER "system_cover" /* replaces a trust store, or the resolver's settings */
#define WRAP_COVER "cover"
#define WRAP_HOME_FOLDER "home_folder" /* the host's folder to show at WRAP_HOME; at most one */
#define WRAP_HOME_FILES "home_files"   /* to write there; at most one list */
#define WRAP_VARIABLE "variable"       /* NAME=value, for the command */

/* `field` is WRAP_FILE or WRAP_OVERLAY_FILE. */
static inline void wrap_plan_add_file(struct buffer *plan, const char *field, const char *path,
                                      struct span content)
{
    size_t start = nv_begin(plan, field);

    nv_add_text(plan, "path", path);
    nv_add_bytes(plan, "content", content);
    nv_end(plan, start);
}
