/* How a run has ended: with the command's status, or with a failure that takes its place. */
#pragma once

#include "base/error.h"

/* A zeroed outcome is a success. */
struct run_outcome {
    int command_status;
    bool has_failed;
    bool has_lost_data;
    struct error failure;
};

/* The first failure stays, since later ones usually follow from it. */
void run_outcome_fail(struct run_outcome *outcome, const struct error *why);
/* The first loss is always told, and sets the status. It replaces a time limit, and follows any
 * other failure. */
void run_outcome_lose_data(struct run_outcome *outcome, const struct error *why);

/* What keyweir exits with. */
int run_outcome_status(const struct run_outcome *outcome);
