/* The table of a run's states, and the choice of its outcome. */
#include "supervisor/state.h"

#include "supervisor/outcome.h"
#include "tests/unit/unit.h"

static enum run_state after(enum run_state from, enum run_event event)
{
    assert_true(run_state_advance(&from, event));
    return from;
}

/* No event leads back to RUN_STARTING, which is 0, so a missing cell stands for a refusal. */
static const enum run_state expected[RUN_STATE_COUNT][RUN_EVENT_COUNT] = {
    [RUN_STARTING] = {[RUN_EVENT_SPAWNED] = RUN_RUNNING,
                      [RUN_EVENT_ATTACHED] = RUN_ATTACHED,
                      [RUN_EVENT_FAILURE] = RUN_ABORTED},
    [RUN_RUNNING] = {[RUN_EVENT_PAUSE] = RUN_PAUSED,
                     [RUN_EVENT_STOP] = RUN_STOPPING,
                     [RUN_EVENT_SANDBOX_ENDED] = RUN_DRAINING,
                     [RUN_EVENT_FAILURE] = RUN_ABORTING},
    [RUN_ATTACHED] = {[RUN_EVENT_STOP] = RUN_DRAINING,
                      [RUN_EVENT_SANDBOX_ENDED] = RUN_DRAINING,
                      [RUN_EVENT_FAILURE] = RUN_ABORTED},
    [RUN_PAUSED] = {[RUN_EVENT_RESUME] = RUN_RUNNING,
                    [RUN_EVENT_STOP] = RUN_STOPPING,
                    [RUN_EVENT_SANDBOX_ENDED] = RUN_DRAINING,
                    [RUN_EVENT_FAILURE] = RUN_ABORTING},
    [RUN_STOPPING] = {[RUN_EVENT_GRACE_OVER] = RUN_KILLING,
                      [RUN_EVENT_SANDBOX_ENDED] = RUN_DRAINING,
                      [RUN_EVENT_FAILURE] = RUN_ABORTING},
    [RUN_KILLING] = {[RUN_EVENT_SANDBOX_ENDED] = RUN_DRAINING, [RUN_EVENT_FAILURE] = RUN_ABORTING},
    [RUN_DRAINING] = {[RUN_EVENT_FAILURE] = RUN_ABORTED},
    [RUN_ABORTING] = {[RUN_EVENT_SANDBOX_ENDED] = RUN_ABORT_DRAINING},
};

TEST(every_state_answers_every_event_as_expected)
{
    for (enum run_state from = 0; from < RUN_STATE_COUNT; from++)
        for (enum run_event event = 0; event < RUN_EVENT_COUNT; event++) {
            bool is_accepted = expected[from][event] != RUN_STARTING;
            enum run_state now = from;

            if (run_state_advance(&now, event) != is_accepted ||
                now != (is_accepted ? expected[from][event] : from))
                fail_msg("event %d took state %d to %d", event, from, now);
        }
}

TEST(a_command_that_ignores_a_stop_is_killed)
{
    assert_int_equal(after(RUN_STARTING, RUN_EVENT_SPAWNED), RUN_RUNNING);
    assert_int_equal(after(RUN_RUNNING, RUN_EVENT_STOP), RUN_STOPPING);
    assert_false(run_state_accepts(RUN_STOPPING, RUN_EVENT_STOP)); /* the grace does not restart */
    assert_int_equal(after(RUN_STOPPING, RUN_EVENT_GRACE_OVER), RUN_KILLING);
    assert_int_equal(after(RUN_KILLING, RUN_EVENT_SANDBOX_ENDED), RUN_DRAINING);
}

TEST(only_a_running_sandbox_of_our_own_pauses)
{
    for (enum run_state from = 0; from < RUN_STATE_COUNT; from++) {
        assert_int_equal(run_state_accepts(from, RUN_EVENT_PAUSE), from == RUN_RUNNING);
        assert_int_equal(run_state_accepts(from, RUN_EVENT_RESUME), from == RUN_PAUSED);
    }
    assert_int_equal(after(after(RUN_RUNNING, RUN_EVENT_PAUSE), RUN_EVENT_RESUME), RUN_RUNNING);
    assert_int_equal(after(RUN_PAUSED, RUN_EVENT_STOP), RUN_STOPPING);
}

TEST(a_failure_aborts_every_state_for_good)
{
    for (enum run_state from = 0; from < RUN_STATE_COUNT; from++) {
        if (!run_state_is_aborted(from)) {
            assert_true(run_state_is_aborted(after(from, RUN_EVENT_FAILURE)));
            continue;
        }
        for (enum run_event event = 0; event < RUN_EVENT_COUNT; event++)
            assert_true(!run_state_accepts(from, event) ||
                        run_state_is_aborted(after(from, event)));
    }
}

TEST(a_process_is_waited_for_until_it_has_ended)
{
    for (enum run_state from = 0; from < RUN_STATE_COUNT; from++) {
        if (run_state_has_process(from))
            assert_true(run_state_is_over(after(from, RUN_EVENT_SANDBOX_ENDED)));
        for (enum run_event event = 0; event < RUN_EVENT_COUNT; event++) {
            bool changes_process = event == RUN_EVENT_SPAWNED || event == RUN_EVENT_SANDBOX_ENDED;

            if (!changes_process && run_state_accepts(from, event))
                assert_int_equal(run_state_has_process(after(from, event)),
                                 run_state_has_process(from));
        }
    }
}

TEST(a_run_that_is_over_takes_only_a_failure)
{
    for (enum run_state from = 0; from < RUN_STATE_COUNT; from++)
        for (enum run_event event = 0; event < RUN_EVENT_COUNT; event++) {
            enum run_state now = from;

            if (!run_state_is_over(from) || event == RUN_EVENT_FAILURE)
                continue;
            assert_false(run_state_advance(&now, event));
            assert_int_equal(now, from);
        }
}

TEST(the_first_failure_stays_unless_data_is_lost_after_a_time_limit)
{
    struct run_outcome outcome = {.command_status = 3};
    struct error time_limit;
    struct error loss;
    struct error later;

    error_with_code(&time_limit, ERROR_TIME_LIMIT, "too slow");
    error_set(&loss, "lost");
    error_set(&later, "later");
    assert_int_equal(run_outcome_status(&outcome), 3);
    run_outcome_fail(&outcome, &time_limit);
    run_outcome_fail(&outcome, &later);
    assert_int_equal(run_outcome_status(&outcome), EXIT_TIME_LIMIT);
    run_outcome_lose_data(&outcome, &loss);
    run_outcome_lose_data(&outcome, &later);
    assert_int_equal(run_outcome_status(&outcome), EXIT_KEYWEIR_FAILED);
    assert_string_equal(outcome.failure.text, "lost");
}

TEST(a_loss_is_told_after_another_failure)
{
    struct run_outcome outcome = {0};
    struct error first;
    struct error loss;

    error_usage(&first, "first");
    error_set(&loss, "lost");
    run_outcome_fail(&outcome, &first);
    run_outcome_lose_data(&outcome, &loss);
    run_outcome_lose_data(&outcome, &loss);
    assert_int_equal(run_outcome_status(&outcome), EXIT_KEYWEIR_FAILED);
    assert_string_equal(outcome.failure.text, "first. Also, lost");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_state_answers_every_event_as_expected),
        cmocka_unit_test(a_command_that_ignores_a_stop_is_killed),
        cmocka_unit_test(only_a_running_sandbox_of_our_own_pauses),
        cmocka_unit_test(a_failure_aborts_every_state_for_good),
        cmocka_unit_test(a_process_is_waited_for_until_it_has_ended),
        cmocka_unit_test(a_run_that_is_over_takes_only_a_failure),
        cmocka_unit_test(the_first_failure_stays_unless_data_is_lost_after_a_time_limit),
        cmocka_unit_test(a_loss_is_told_after_another_failure)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
