#include "selftest/trial/case.h"

const struct attempt *case_control(const struct test_case *test)
{
    static const struct attempt usual = {.action = fetch, .target = "http://allowed.test/"};

    return test->control.action ? &test->control : &usual;
}
