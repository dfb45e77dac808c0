/* The two stored formats of placeholders. */
#include "vault/placeholder_store.h"
#include "tests/unit/unit.h"

static json_t *parse(const char *text)
{
    json_t *json = json_loads(text, 0, NULL);

    assert_non_null(json);
    return json;
}

TEST(a_disk_keeps_only_plain_placeholders_that_are_long_enough)
{
    CLEANUP(arena_free) struct arena arena = {0};
    json_auto_t *given = parse("{\"A\": \"sk-0123456789abcdef\", \"B\": \"short\", \"C\": 7,"
                               " \"D\": \"0123456789abcdef\\nX=1\"}");
    json_auto_t *expected = parse("{\"A\": \"sk-0123456789abcdef\"}");
    struct placeholder_store store;

    assert_ok(placeholder_store_read(&store, &arena, given, PLACEHOLDERS_OF_DISK));

    json_auto_t *written = placeholder_store_write(&store);

    assert_true(json_equal(written, expected));
}

TEST(an_identity_keeps_revocations_and_the_secrets_that_this_run_lacks)
{
    CLEANUP(arena_free) struct arena arena = {0};
    json_auto_t *given =
        parse("{\"OLD\": {\"placeholder\": \"old\", \"revoked\": true, \"expires\": 5}}");
    json_auto_t *damaged = parse("{\"OLD\": {\"revoked\": true}}");
    struct lease old = {.name = "OLD", .expires_ms = UINT64_MAX};
    struct placeholder_store store;

    assert_ok(placeholder_store_read(&store, &arena, given, PLACEHOLDERS_OF_IDENTITY));
    placeholder_store_update(&store, &arena, &(struct lease){.name = "NEW", .placeholder = "new"});
    placeholder_store_restore_validity(&store, &old);
    assert_true(old.revoked && old.expires_ms == LEASE_EXPIRED_MS);
    assert_string_equal(placeholder_store_get(&store, "NEW"), "new");

    json_auto_t *written = placeholder_store_write(&store);

    assert_true(json_equal(json_object_get(written, "OLD"), json_object_get(given, "OLD")));
    assert_true(
        result_failed(placeholder_store_read(&store, &arena, damaged, PLACEHOLDERS_OF_IDENTITY)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_disk_keeps_only_plain_placeholders_that_are_long_enough),
        cmocka_unit_test(an_identity_keeps_revocations_and_the_secrets_that_this_run_lacks)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
