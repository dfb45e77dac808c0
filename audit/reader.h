/* Finds logs, and shows their records to a person. */
#pragma once

#include "base/error.h"

struct show_options {
    bool all;  /* with no log named: every run, not only the latest */
    bool json; /* the records as they are */
};

/* Each of `names` is a file, a folder or a run's ID; the list ends in NULL. */
MUST_USE struct result audit_show(const char *const *names, const struct show_options *options,
                                  struct error *err);
