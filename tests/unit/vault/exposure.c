/* Finding real secret values in traffic, and masking them in records. */
#include "vault/exposure.h"
#include "tests/unit/unit.h"

#define VALUE "sk-q7Zp01mXw2+Lk93Tb/eRu5Y=c8Hn"

struct match_counts {
    size_t found;
    size_t stopped;
};

static void count(const struct match *match, void *context)
{
    struct match_counts *counts = context;

    counts->found++;
    counts->stopped += exposure_is_stopped(match);
}

static void put(struct leases *leases, const char *name, const char *value)
{
    struct lease *lease;
    struct error err;

    assert_ok(leases_put(leases, name, "sk-placeholder", span_of(value), &lease, &err));
}

static struct match_counts search_in_pieces(const struct leases *leases, struct span text,
                                            size_t size)
{
    CLEANUP(buffer_free) struct buffer history = {0};
    struct match_counts counts = {0};

    for (; text.len; text = span_after(text, size))
        assert_true(
            exposure_search_stream(leases, &history, span_first(text, size), count, &counts));
    return counts;
}

TEST(a_value_is_found_at_any_place_and_split_but_never_a_part_of_it)
{
    CLEANUP(leases_free) struct leases leases = {0};

    put(&leases, "KEY", VALUE);
    for (int before = 0; before < 100; before++) {
        CLEANUP(buffer_free) struct buffer whole = {0};
        CLEANUP(buffer_free) struct buffer parts = {0};

        buffer_printf(&whole, "%*s%s%*s", before, "", VALUE, before % 3, "");
        buffer_printf(&parts, "%*s%.*s %s", before, "", (int)strlen(VALUE) - 1, VALUE, &VALUE[1]);
        for (size_t size = 1; size < 140; size += 3) {
            assert_true(search_in_pieces(&leases, buffer_span(&whole), size).stopped);
            assert_int_equal(search_in_pieces(&leases, buffer_span(&parts), size).found, 0);
        }
    }
}

TEST(only_a_value_that_cannot_be_guessed_is_stopped)
{
    static const struct {
        const char *value;
        bool is_stopped;
    } cases[] = {{.value = "hunter22", .is_stopped = false},
                 {.value = "q7Zp01mXw2Lk93TbeRu", .is_stopped = false},
                 {.value = "q7Zp01mXw2Lk93TbeRu5", .is_stopped = true},
                 {.value = "sk-q7Zp01mXw2Lk93TbeRu", .is_stopped = false},
                 {.value = "sk-q7Zp01mXw2Lk93TbeRu5", .is_stopped = true},
                 {.value = "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxx", .is_stopped = false}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(leases_free) struct leases leases = {0};

        put(&leases, "KEY", cases[i].value);

        struct match_counts counts = search_in_pieces(&leases, span_of(cases[i].value), 100);

        assert_true(counts.found);
        assert_int_equal(counts.stopped != 0, cases[i].is_stopped);
    }
}

TEST(a_record_shows_no_value_however_it_is_written)
{
    static const char *const cases[][2] = {
        {"/a/" VALUE "/b", "/a/*******************************/b"},
        {"/%73k-q7Zp01mXw2%2bLk93Tb/eRu5Y=c8Hn?", "/***********************************?"},
        {"hun.ter22.example.com", "*********.example.com"},
        {"68756E7465.723232.example.com", "*****************.example.com"},
        {"aHVudGVyMjI=", "**********I="},
        {"cut at sk-q7Zp01mXw2+Lk93Tb/eRu5", "cut at *************************"},
        {"sk-q7Zp0 and hunter2", "sk-q7Zp0 and hunter2"},
    };
    CLEANUP(leases_free) struct leases leases = {0};

    put(&leases, "KEY", VALUE);
    put(&leases, "PASSWORD", "Hunter22");
    put(&leases, "PASSWORD", "hunter22");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(buffer_free) struct buffer scratch = {0};

        assert_span(exposure_mask(&leases, span_of(cases[i][0]), &scratch), cases[i][1]);
    }
}

TEST(a_long_text_that_is_full_of_encoded_values_is_masked_in_place)
{
    CLEANUP(leases_free) struct leases leases = {0};
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(buffer_free) struct buffer expected = {0};
    CLEANUP(buffer_free) struct buffer scratch = {0};

    put(&leases, "PASSWORD", "hunter22");
    for (int i = 0; i < 50000; i++) {
        buffer_add(&text, SPAN("%41 hun%74er22 hunt.er22 "));
        buffer_add(&expected, SPAN("%41 ********** ********* "));
    }
    assert_true(
        span_equal(exposure_mask(&leases, buffer_span(&text), &scratch), buffer_span(&expected)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_is_found_at_any_place_and_split_but_never_a_part_of_it),
        cmocka_unit_test(only_a_value_that_cannot_be_guessed_is_stopped),
        cmocka_unit_test(a_long_text_that_is_full_of_encoded_values_is_masked_in_place),
        cmocka_unit_test(a_record_shows_no_value_however_it_is_written)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
