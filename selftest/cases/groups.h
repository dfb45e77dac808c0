/* All cases, in groups. Each other file in this folder has one group. */
#pragma once

#include "selftest/trial/case.h"

struct case_group {
    const char *name;
    const struct test_case *cases; /* ends with a case that has no name */
};

/* The list ends with a group that has no name. */
extern const struct case_group groups[];

/* Returns NULL if no case has this name. */
const struct test_case *case_named(const char *name);
