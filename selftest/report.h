/* Tells the user how the cases went: a table as they end, or one JSON object after the last. */
#pragma once

#include <jansson.h>

#include "selftest/trial.h"

struct tally {
    bool is_json;
    json_t *cases;
    size_t counts[GRADE_COUNT];
    const struct group *group; /* of the latest row */
};

/* A case that is only listed. */
void report_name(struct tally *tally, const struct group *group, const struct test_case *test);
void report_grade(struct tally *tally, const struct group *group, const struct test_case *test,
                  enum grade grade, const struct error *why);
/* `sandbox` is the command that ran them, or NULL after a list. */
void report_end(struct tally *tally, const char *sandbox, size_t untried);
