/* Masking secrets in a stream, and which bytes masking holds back. */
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

static const struct lease *put(struct leases *leases, const char *placeholder, const char *value)
{
    struct lease *lease;
    struct error err;

    assert_ok(leases_put(leases, placeholder, placeholder, span_of(value), &lease, &err));
    return lease;
}

static void assert_gives(struct queue *out, const char *expected)
{
    char actual[TEXT_LEN];

    assert_span(span_bytes(actual, queue_take(out, actual, sizeof actual)), expected);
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
        text[next_random(&seed) % TEXT_LEN] = ' ';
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

        CLEANUP(mask_free)
        struct mask mask = {.leases = (const struct lease *const *)held, .count = 2};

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
            assert_true(mask.held.len < mask_reach(&mask));
        }
        mask_finish(&mask, &out);
        assert_int_equal(out.len, sizeof text);
        queue_peek(&out, actual, sizeof actual);
        assert_memory_equal(actual, expected, sizeof text);
        rounds_with_a_value += memchr(expected, '*', sizeof expected) != NULL;
    }
    assert_true(rounds_with_a_value > 250);
}

TEST(what_is_held_is_the_same_for_two_values_that_look_alike)
{
    static const char *const values[] = {"sk-q7Zp01mXw2+Lk93Tb/eRu5Yc8",
                                         "sk-AAbbCCddEEffGGhhIIjjKKllm"};
    static const char *const placeholders[] = {"sk-placeholder", "placeholder"};

    for (size_t kind = 0; kind < COUNT_OF(placeholders); kind++) {
        CLEANUP(leases_free) struct leases one = {0};
        CLEANUP(leases_free) struct leases other = {0};
        const struct lease *held[] = {put(&one, placeholders[kind], values[0]),
                                      put(&other, placeholders[kind], values[1])};

        for (size_t len = 1; len < strlen(values[0]); len++) {
            for (size_t which = 0; which < COUNT_OF(held); which++) {
                CLEANUP(mask_free) struct mask mask = {.leases = &held[which], .count = 1};
                CLEANUP(queue_clear) struct queue out = {0};

                mask_feed(&mask, SPAN("a guess: "), &out);
                mask_feed(&mask, span_bytes(values[0], len), &out);
                assert_gives(&out, "a guess: ");
            }
        }
    }
}

TEST(a_word_without_the_public_prefix_and_a_whole_line_pass_at_once)
{
    CLEANUP(leases_free) struct leases leases = {0};
    CLEANUP(queue_clear) struct queue out = {0};
    const struct lease *lease = put(&leases, "sk-placeholder", "sk-q7Zp01mXw2Lk93TbeRu5Yc8");
    CLEANUP(mask_free) struct mask mask = {.leases = &lease, .count = 1};

    mask_feed(&mask, SPAN("ready"), &out);
    assert_gives(&out, "ready");
    mask_feed(&mask, SPAN("data: sk-q7\n\n"), &out);
    assert_gives(&out, "data: sk-q7\n\n");
}

TEST(a_pause_shows_only_a_start_that_could_be_a_guess_and_the_rest_is_still_masked)
{
    const struct span value = SPAN("q7Zp01mXw2Lk93TbeRu5Yc8Hn4Vd6G");
    CLEANUP(leases_free) struct leases leases = {0};
    CLEANUP(queue_clear) struct queue out = {0};
    const struct lease *lease = put(&leases, "placeholder", value.data);
    CLEANUP(mask_free) struct mask mask = {.leases = &lease, .count = 1};

    for (size_t i = 0; i < value.len; i++) {
        mask_feed(&mask, span_bytes(value.data + i, 1), &out);
        mask_pause(&mask, &out);
        assert_int_equal(out.len, i + 1);
        assert_false(mask_is_holding(&mask));
    }
    mask_feed(&mask, SPAN("!"), &out);
    assert_gives(&out, "q7Zp01mXw2Lk93TbeRu***********!");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masking_does_not_depend_on_how_a_stream_is_split),
        cmocka_unit_test(what_is_held_is_the_same_for_two_values_that_look_alike),
        cmocka_unit_test(a_word_without_the_public_prefix_and_a_whole_line_pass_at_once),
        cmocka_unit_test(
            a_pause_shows_only_a_start_that_could_be_a_guess_and_the_rest_is_still_masked)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
