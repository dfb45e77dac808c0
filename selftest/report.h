/* Reports the results to the user: a table row as each case ends, or one JSON object at the end. */
#pragma once

#include <jansson.h>

#include "selftest/cases/groups.h"
#include "selftest/trial/trial.h"

struct selftest_results {
    bool is_json;
    json_t *cases;
    size_t counts[GRADE_COUNT];
    const struct case_group *group; /* the group of the latest row */
};

/* Reports a case that is only listed, and not run. */
void report_name(struct selftest_results *results, const struct case_group *group,
                 const struct test_case *test);
void report_grade(struct selftest_results *results, const struct case_group *group,
                  const struct test_case *test, enum grade grade, const struct error *why);
/* `sandbox` is the command that ran the cases, or NULL if they were only listed. */
void report_end(struct selftest_results *results, const char *sandbox, size_t untried);
