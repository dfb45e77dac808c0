/* Reading token requests, and writing them anew. */
#include "tls-mitm/logins/token_request.h"
#include "base/cleanup.h"
#include "tests/unit/unit.h"

#define FORM "grant_type=refresh_token&refresh_token=1%2F%2Fa+b&client_id=c"
#define JSON "{\"grant_type\":\"refresh_token\", \"code\":\"a\\\"\\u005c\", \"expires_in\":60}"

static void assert_rewritten(const char *body, enum token_encoding encoding, const char *expected)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer out = {0};
    struct token_parameters request;

    assert_null(token_request_read(span_of(body), encoding, &arena, &request));
    token_request_write(&request, &out);
    assert_span(buffer_span(&out), expected);
}

TEST(a_request_keeps_its_meaning)
{
    assert_rewritten(FORM, TOKEN_ENCODING_FORM,
                     "grant_type=refresh_token&refresh_token=1%2F%2Fa%20b&client_id=c");
    assert_rewritten("%63ode=a;refresh_token=b", TOKEN_ENCODING_FORM, "code=a%3Brefresh_token%3Db");
    assert_rewritten(JSON, TOKEN_ENCODING_JSON,
                     "{\"grant_type\":\"refresh_token\",\"code\":\"a\\\"\\\\\",\"expires_in\":60}");
}

TEST(what_servers_read_differently_is_refused)
{
    static const char *const forms[] = {"a=1&a=2", "a=1&%61=2", "A=1",   "a[]=1", "a.b=1",
                                        "+a=1",    "a%00b=1",   "a=%00", "a=%0a", "=1"};
    static const char *const objects[] = {"{\"a\":1,\"\\u0061\":2}",
                                          "{\"a\":[]}",
                                          "{\"a\":null}",
                                          "{\"to\\u212aen\":1}",
                                          "{}{}",
                                          "[]",
                                          ""};
    CLEANUP(arena_free) struct arena arena = {0};
    struct token_parameters request;

    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_non_null(
            token_request_read(span_of(forms[i]), TOKEN_ENCODING_FORM, &arena, &request));
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        assert_non_null(
            token_request_read(span_of(objects[i]), TOKEN_ENCODING_JSON, &arena, &request));
}

/* Returns whether the body was accepted. */
static bool check_round_trip(struct span body, enum token_encoding encoding)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer out = {0};
    struct token_parameters first;
    struct token_parameters second;

    if (token_request_read(body, encoding, &arena, &first))
        return false;
    token_request_write(&first, &out);
    assert_null(token_request_read(buffer_span(&out), encoding, &arena, &second));
    assert_int_equal(first.count, second.count);
    for (size_t i = 0; i < first.count; i++) {
        assert_string_equal(first.parameters[i].name, second.parameters[i].name);
        assert_string_equal(first.parameters[i].value, second.parameters[i].value);
    }
    return true;
}

TEST(whatever_is_accepted_reads_the_same_once_written)
{
    static const char noise[] = "&=;%+\"\\{},:u0a_ \n\xff";
    uint32_t seed = 1;
    unsigned accepted = 0;

    for (unsigned round = 0; round < 20000; round++) {
        char body[sizeof FORM + sizeof JSON];
        size_t len = (size_t)(stpcpy(body, round % 2 ? FORM : JSON) - body);

        for (unsigned edits = 1 + next_random(&seed) % 3; edits; edits--) {
            size_t at = next_random(&seed) % len;

            body[at] = noise[next_random(&seed) % sizeof noise];
        }
        accepted += check_round_trip(span_bytes(body, len),
                                     round % 2 ? TOKEN_ENCODING_FORM : TOKEN_ENCODING_JSON);
    }
    assert_in_range(accepted, 1000, 19000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_keeps_its_meaning),
        cmocka_unit_test(what_servers_read_differently_is_refused),
        cmocka_unit_test(whatever_is_accepted_reads_the_same_once_written),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
