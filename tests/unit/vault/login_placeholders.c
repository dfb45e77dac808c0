/* Placeholders for a login's tokens. */
#include "tests/unit/unit.h"
#include "vault/logins/placeholders.h"

#define MARKER MARKER_TAG "abcdefghijklmnopqrstuvwx"
/* Has exp, sid and email, and characters that only the URL alphabet of Base64 has. */
#define CLAIMS "eyJleHAiOjUsInNpZCI6Ij8_PiIsImVtYWlsIjoiPz8_In0"

static const struct login_spec login = {.prefixes = (const char *[]){"rt_", "rt_v2_", NULL},
                                        .kept_claims = (const char *[]){"exp", "email", NULL}};

TEST(a_jwt_keeps_only_the_listed_claims)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    token_placeholder_make(&login, SPAN("eyJhIjoxfQ." CLAIMS ".signature"), MARKER, &out);

    json_auto_t *claims = jwt_claims(buffer_span(&out));
    json_auto_t *expected = json_pack("{si ss}", "exp", 5, "email", "???");

    assert_true(json_equal(claims, expected));
    assert_null(strpbrk(buffer_text(&out), "+/="));
    assert_true(span_ends_with(buffer_span(&out), SPAN(MARKER)));
}

TEST(any_other_token_shows_only_its_known_prefix)
{
    static const char *const tokens[] = {"rt_v2_~~~~~~~~",   "ey~~.~~~~.~~~~",
                                         "eyJ9." CLAIMS ".", "eyJ9." CLAIMS ".~.~.~",
                                         "eyJ9.WzFd.~~~~",   "~"};

    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        CLEANUP(buffer_free) struct buffer out = {0};
        size_t prefix_len = i == 0 ? strlen("rt_v2_") : 0;

        token_placeholder_make(&login, span_of(tokens[i]), MARKER, &out);
        assert_memory_equal(out.data, tokens[i], prefix_len);
        assert_int_equal(strspn(buffer_text(&out) + prefix_len, MARKER_ALPHABET),
                         out.len - prefix_len);
        assert_true(span_ends_with(buffer_span(&out), SPAN(MARKER)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_jwt_keeps_only_the_listed_claims),
        cmocka_unit_test(any_other_token_shows_only_its_known_prefix),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
