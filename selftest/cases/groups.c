/* The list of all groups of cases, in the order in which they run. */
#include "selftest/cases/groups.h"

extern const struct test_case name_cases[], packet_cases[], tls_cases[], request_cases[],
    address_cases[], secret_cases[], masking_cases[], limit_cases[], host_cases[], failure_cases[],
    log_cases[], file_cases[], helper_cases[], sidecar_cases[], loan_cases[], volume_cases[];

const struct case_group groups[] = {
    {.name = "names", .cases = name_cases},
    {.name = "packets", .cases = packet_cases},
    {.name = "tls", .cases = tls_cases},
    {.name = "requests", .cases = request_cases},
    {.name = "addresses", .cases = address_cases},
    {.name = "secrets", .cases = secret_cases},
    {.name = "loans", .cases = loan_cases},
    {.name = "masking", .cases = masking_cases},
    {.name = "limits", .cases = limit_cases},
    {.name = "host", .cases = host_cases},
    {.name = "volumes", .cases = volume_cases},
    {.name = "files", .cases = file_cases},
    {.name = "helpers", .cases = helper_cases},
    {.name = "failures", .cases = failure_cases},
    {.name = "log", .cases = log_cases},
    {.name = "sidecar", .cases = sidecar_cases},
    {0},
};

const struct test_case *case_named(const char *name)
{
    for (const struct case_group *group = groups; group->name; group++)
        for (const struct test_case *test = group->cases; test->name; test++)
            if (strcmp(test->name, name) == 0)
                return test;
    return NULL;
}
