/* What keyweir-share is told. It is the first process of virtiofsd's jail. */
#pragma once

#include "base/error.h"
#include "base/texts.h"

/* Where the volumes lie in the jail, each named by its index. */
#define SHARE_FOLDER "/share"

/* Its standard output and error are the machine's log. */
enum share_fd {
    SHARE_FD_LISTENER = 3,
    /* virtiofsd's path; the guest's user and group, and a bit for each volume that is read-only, in
     * 4 bytes each; then, as lists, the volumes, and the paths in the jail of `struct covers`. */
    SHARE_FD_PLAN,
    SHARE_FD_COUNT,
};

struct covers {
    const char **protected; /* read-only to the sandbox */
    const char **hidden;
    const char **tracked; /* by git, among or within the hidden; these cannot be opened */
};

/* covers.c: makes what the covers show, while the jail's root can still be written. */
MUST_USE struct result covers_prepare(const struct covers *covers, struct error *err);
/* Puts each cover in place that is not, and has `watcher` tell when one may be lost. */
MUST_USE struct result covers_apply(const struct covers *covers, int watcher, struct error *err);
