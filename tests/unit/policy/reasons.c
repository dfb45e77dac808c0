/* A reason's sentence is made from its template and its details. */
#include "policy/reason.h"
#include "tests/unit/unit.h"

TEST(details_fill_their_places_and_stay_text)
{
    assert_string_equal(reason_text(reason_of(REASON_NONE)).text, "");
    assert_string_equal(reason_text(reason_with_two(REASON_HOST_MISMATCH, "{2}%s", NULL)).text,
                        "it asks for {2}%s on a connection to ");
    assert_mentions(reason_text(reason_with_two(REASON_FOREIGN_CREDENTIAL, "KEY", "x")).text,
                    "or give KEY 'exclusive: false'");
}

TEST(a_long_detail_is_cut)
{
    char detail[2 * REASON_TEXT_MAX] = "";

    memset(detail, 'a', sizeof detail - 1);
    assert_int_equal(
        strlen(reason_text(reason_with_two(REASON_HOST_MISMATCH, detail, detail)).text),
        REASON_TEXT_MAX);
}

/* reason_text() relies on this, and takes the digit as an index. */
TEST(every_brace_in_a_template_names_a_detail)
{
    for (enum reason_code code = 0; code < REASON_COUNT; code++)
        for (const char *at = reason_template(code); (at = strchr(at, '{')); at++)
            assert_true(at[1] >= '1' && at[1] < '1' + REASON_DETAILS_MAX && at[2] == '}');
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(details_fill_their_places_and_stay_text),
                                       cmocka_unit_test(a_long_detail_is_cut),
                                       cmocka_unit_test(every_brace_in_a_template_names_a_detail)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
