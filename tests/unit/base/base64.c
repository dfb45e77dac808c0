/* Base64, against the examples of RFC 4648, section 10. */
#include "base/base64.h"
#include "tests/unit/unit.h"

TEST(the_examples_encode_and_decode_with_or_without_padding)
{
    static const char *const encoded[] = {"Zg==",     "Zm8=",     "Zm9v",
                                          "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};

    for (size_t i = 0; i < COUNT_OF(encoded); i++) {
        CLEANUP(buffer_free) struct buffer out = {0};
        struct span plain = span_first(SPAN("foobar"), i + 1);

        base64_encode(&out, plain);
        assert_string_equal(buffer_text(&out), encoded[i]);
        for (size_t len = strcspn(encoded[i], "="); len <= strlen(encoded[i]); len++) {
            out.len = 0;
            assert_true(base64_decode(&out, span_bytes(encoded[i], len)));
            assert_true(span_equal(buffer_span(&out), plain));
        }
    }
}

TEST(what_is_not_base64_adds_nothing)
{
    static const char *const texts[] = {"", "==", "Zm9v ", "Zm 9v", "Zg==Zg==", "Zm-_", "Zm9\xff"};
    CLEANUP(buffer_free) struct buffer out = {0};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(base64_decode(&out, span_of(texts[i])));
    assert_int_equal(out.len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_examples_encode_and_decode_with_or_without_padding),
        cmocka_unit_test(what_is_not_base64_adds_nothing)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
