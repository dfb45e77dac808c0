/* Decides which of a run's failures the user is told of. */
#include "supervisor/outcome.h"

void run_outcome_fail(struct run_outcome *outcome, const struct error *why)
{
    if (!outcome->has_failed)
        outcome->failure = *why;
    outcome->has_failed = true;
}

void run_outcome_lose_data(struct run_outcome *outcome, const struct error *why)
{
    struct error *failure = &outcome->failure;

    if (outcome->has_lost_data)
        return;
    if (outcome->has_failed && failure->code != ERROR_TIME_LIMIT)
        error_with_code(failure, why->code, "%s. Also, %s", failure->text, why->text);
    else
        *failure = *why;
    outcome->has_failed = true;
    outcome->has_lost_data = true;
}

int run_outcome_status(const struct run_outcome *outcome)
{
    return outcome->has_failed ? (int)error_exit_status(&outcome->failure)
                               : outcome->command_status;
}
