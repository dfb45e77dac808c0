/* The index that tells whether a text may hold another host's placeholder. */
#include "vault/placeholder_index.h"
#include "base/text.h"
#include "tests/unit/unit.h"

enum {
    LEASES = 100
};

static const struct lease *put(struct leases *leases, const char *name, const char *placeholder)
{
    struct lease *lease;
    struct error err;

    assert_ok(leases_put(leases, name, placeholder, SPAN("a-real-value"), &lease, &err));
    return lease;
}

TEST(a_placeholder_shows_wherever_it_stands_unless_it_is_expected)
{
    CLEANUP(leases_free) struct leases leases = {0};
    CLEANUP(placeholder_index_free) struct placeholder_index index = {0};
    const struct lease *held[LEASES];
    struct number_text placeholders[LEASES];
    uint32_t seed = 3;

    for (size_t i = 0; i < LEASES; i++) {
        placeholders[i] = number_text((1ULL << 40) + next_random(&seed));
        held[i] = put(&leases, number_text(i).text, placeholders[i].text);
    }
    for (size_t i = 0; i < LEASES; i++) {
        CLEANUP(buffer_free) struct buffer text = {0};

        buffer_printf(&text, "%*s%s%*s", (int)(i % 9), "", placeholders[i].text, (int)(i % 2), "");
        assert_true(placeholder_index_finds_other(&index, &leases, buffer_span(&text), NULL, 0));
        assert_true(placeholder_index_finds_other(&index, &leases, buffer_span(&text),
                                                  &held[(i + 1) % LEASES], 1));
        assert_false(
            placeholder_index_finds_other(&index, &leases, buffer_span(&text), &held[i], 1));
    }
    assert_false(
        placeholder_index_finds_other(&index, &leases, SPAN("Bearer nothing of ours"), NULL, 0));
}

TEST(any_text_may_hold_a_placeholder_that_is_too_short_to_index)
{
    CLEANUP(leases_free) struct leases leases = {0};
    CLEANUP(placeholder_index_free) struct placeholder_index index = {0};

    put(&leases, "KEY", "short");
    assert_true(placeholder_index_finds_other(&index, &leases, SPAN("short"), NULL, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_placeholder_shows_wherever_it_stands_unless_it_is_expected),
        cmocka_unit_test(any_text_may_hold_a_placeholder_that_is_too_short_to_index)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
