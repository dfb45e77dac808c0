#include "vault/mask.h"
#include "tests/unit/unit.h"

enum {
    TEXT_LEN = 200
};

/* With two letters, values overlap themselves and one another all the time. */
static void fill(char *text, size_t len, uint32_t *seed)
{
    for (size_t i = 0; i < len; i++)
        text[i] = next_random(seed) % 4 ? 'a' : 'b';
}

TEST(masking_does_not_depend_on_how_a_stream_is_split)
{
    uint32_t seed = 7;
    int rounds_with_a_value = 0;

    for (int round = 0; round < 500; round++) {
        CLEANUP(leases_free) struct leases leases = {0};
        CLEANUP(queue_clear) struct queue in = {0};
        CLEANUP(queue_clear) struct queue out = {0};
        char text[TEXT_LEN];
        char expected[TEXT_LEN];
        char actual[TEXT_LEN];
        struct lease *held[2] = {0};
        struct error err;

        fill(text, sizeof text, &seed);
        memcpy(expected, text, sizeof text);
        for (size_t len = SECRET_LEN_MIN; len < SECRET_LEN_MIN + 9; len += 4) {
            char value[2 * SECRET_LEN_MIN];

            fill(value, len, &seed);
            /* One secret with an older value, and another. */
            assert_ok(leases_put(&leases, len % 8 ? "OTHER" : "KEY", len % 8 ? "other" : "key",
                                 span_bytes(value, len), &held[len % 8 != 0], &err));
            for (size_t at = 0; at + len <= sizeof text; at++)
                if (memcmp(text + at, value, len) == 0)
                    memset(expected + at, '*', len);
        }

        CLEANUP(mask_free) struct mask mask = {(const struct lease *const *)held, 2};

        for (struct span rest = span_bytes(text, sizeof text); rest.len;) {
            size_t len = next_random(&seed) % 20;

            if (next_random(&seed) % 2) {
                mask_feed(&mask, span_first(rest, len), &out);
            } else {
                queue_add(&in, span_first(rest, len));
                mask_feed_front(&mask, &in, &out);
                assert_int_equal(in.len, 0);
            }
            rest = span_after(rest, len);
            assert_true(mask.held.len < 2 * (size_t)SECRET_LEN_MIN);
        }
        mask_finish(&mask, &out);
        assert_int_equal(out.len, sizeof text);
        queue_peek(&out, actual, sizeof actual);
        assert_memory_equal(actual, expected, sizeof text);
        rounds_with_a_value += memchr(expected, '*', sizeof expected) != NULL;
    }
    assert_true(rounds_with_a_value > 250);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masking_does_not_depend_on_how_a_stream_is_split)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
