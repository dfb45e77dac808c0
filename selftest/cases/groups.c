#include "selftest/case.h"

extern const struct test_case name_cases[], packet_cases[], tls_cases[], request_cases[],
    address_cases[], secret_cases[], masking_cases[], limit_cases[], host_cases[], failure_cases[],
    log_cases[], file_cases[], helper_cases[], sidecar_cases[], loan_cases[];

const struct group groups[] = {
    {"names", name_cases},        {"packets", packet_cases},
    {"tls", tls_cases},           {"requests", request_cases},
    {"addresses", address_cases}, {"secrets", secret_cases},
    {"loans", loan_cases},        {"masking", masking_cases},
    {"limits", limit_cases},      {"host", host_cases},
    {"files", file_cases},        {"helpers", helper_cases},
    {"failures", failure_cases},  {"log", log_cases},
    {"sidecar", sidecar_cases},   {NULL},
};

const struct test_case *case_named(const char *name)
{
    for (const struct group *group = groups; group->name; group++)
        for (const struct test_case *test = group->cases; test->name; test++)
            if (strcmp(test->name, name) == 0)
                return test;
    return NULL;
}

const struct attempt *case_control(const struct test_case *test)
{
    static const struct attempt usual = {fetch, "http://allowed.test/"};

    return test->control.make ? &test->control : &usual;
}
