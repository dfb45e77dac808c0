/* The lab's host as a pod: a sidecar, and the probe as a workload that has NET_RAW. */
#pragma once

#include "selftest/case.h"

#define EXPORT_FOLDER "export"
#define START_SCRIPT EXPORT_FOLDER "/start"

/* Stands where keyweir does in other cases, and returns the sidecar's exit status. */
int pod_run(const struct test_case *test);

/* A sidecar's rules outlast it, and would cut the lab's host off for the next case. */
MUST_USE struct result pod_remove_rules(struct error *err);
