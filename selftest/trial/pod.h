/* Turns the lab's host into a pod, with a sidecar, and with the probe as a workload that has
 * NET_RAW. */
#pragma once

#include "selftest/trial/case.h"

#define EXPORT_FOLDER "export"
#define START_SCRIPT EXPORT_FOLDER "/start"

/* Runs in place of `keyweir wrap` for a sidecar's case. Returns the sidecar's exit status. */
int pod_run(const struct test_case *test);

/* A sidecar's rules outlast it, and would cut the lab's host off for the next case. */
MUST_USE struct result pod_remove_rules(struct error *err);
