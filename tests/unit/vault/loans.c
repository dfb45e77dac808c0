/* Placeholders that are lent to one command: when they work, and which value they stand for. */
#include <stdio.h>

#include "tests/unit/unit.h"
#include "vault/lease.h"

static struct lease *lease_in(struct leases *leases)
{
    struct lease *lease = NULL;
    struct error err;

    assert_ok(leases_put(leases, "KEY", "its-own", SPAN("the real value"), &lease, &err));
    return lease;
}

TEST(a_loan_ends_with_its_command_and_not_with_the_ttl)
{
    CLEANUP(leases_free) struct leases leases = {0};
    struct lease *lease = lease_in(&leases);

    assert_ok(lease_lend(lease, "first", LOAN_FOLLOWS_LEASE));
    assert_ok(lease_lend(lease, "second", LOAN_FOLLOWS_LEASE));
    lease->expires_ms = 1;
    assert_span(lease_placeholder_in(lease, SPAN("Bearer first")), "first");
    assert_span(lease_placeholder_in(lease, SPAN("Bearer third")), "");
    assert_int_not_equal(lease_lapse_of(lease, SPAN("its-own")), REASON_NONE);
    assert_int_equal(lease_lapse_of(lease, SPAN("first")), REASON_NONE);

    lease_end_loan(lease, "first");
    assert_int_equal(lease_lapse_of(lease, SPAN("first")), REASON_SECRET_LOAN_OVER);
    assert_int_equal(lease_lapse_of(lease, SPAN("second")), REASON_NONE);
    assert_true(lease_is_lent(lease));

    lease->revoked = true;
    assert_int_equal(lease_lapse_of(lease, SPAN("second")), REASON_SECRET_IS_REVOKED);
    lease_end_loan(lease, "second");
    assert_false(lease_is_lent(lease));
}

TEST(only_ended_loans_are_forgotten_for_room)
{
    CLEANUP(leases_free) struct leases leases = {0};
    struct lease *lease = lease_in(&leases);
    char placeholder[16];

    assert_ok(lease_lend(lease, "running", LOAN_FOLLOWS_LEASE));
    for (int i = 0; i < 2 * LEASE_LOANS_MAX; i++) {
        snprintf(placeholder, sizeof placeholder, "loan-%03d", i);
        assert_ok(lease_lend(lease, placeholder, LOAN_FOLLOWS_LEASE));
        lease_end_loan(lease, placeholder);
    }
    assert_int_equal(lease_lapse_of(lease, SPAN("running")), REASON_NONE);
    assert_span(lease_placeholder_in(lease, span_of(placeholder)), placeholder);
    assert_span(lease_placeholder_in(lease, SPAN("loan-000")), "");
    assert_int_not_equal(lease_lapse_of(lease, SPAN("loan-000")), REASON_NONE);
}

TEST(a_loan_keeps_its_own_value_however_many_follow)
{
    CLEANUP(leases_free) struct leases leases = {0};
    struct lease *lease = lease_in(&leases);
    struct error err;
    char value[16];

    assert_ok(lease_lend(lease, "keeps", LOAN_KEEPS_VALUE));
    assert_ok(lease_lend(lease, "follows", LOAN_FOLLOWS_LEASE));
    for (int i = 0; i < 2 * LEASE_VALUES_MAX; i++) {
        snprintf(value, sizeof value, "value-%03d", i);
        assert_ok(leases_put(&leases, "KEY", "", span_of(value), &lease, &err));
    }
    assert_span(lease_value_for(lease, SPAN("keeps")), "the real value");
    assert_span(lease_value_for(lease, SPAN("follows")), value);
    assert_span(lease_value_for(lease, SPAN("its-own")), value);
    assert_span(lease_placeholder_in(lease, SPAN("Bearer keeps")), "keeps");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loan_ends_with_its_command_and_not_with_the_ttl),
        cmocka_unit_test(a_loan_keeps_its_own_value_however_many_follow),
        cmocka_unit_test(only_ended_loans_are_forgotten_for_room)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
