/* Name-value lists: what is written is read back, and damaged lists are refused. */
#include "tests/unit/unit.h"

#include "base/nvlist.h"
#include "base/texts.h"

static void write_sample(struct buffer *out)
{
    nv_add_text(out, "host", "a.example");
    nv_add_number(out, "port", 443);
    nv_add_text(out, "proxy", NULL);
    nv_add_bytes(out, "key", SPAN("k\0y"));

    size_t mount = nv_begin(out, "mount");

    nv_add_number(out, "is_read_only", true);
    nv_add_text(out, "path", "");
    nv_end(out, mount);
    nv_add_texts(out, "host", (const char *[]){"b.example", "c.example", NULL});
}

TEST(fields_are_found_by_name)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    CLEANUP(arena_free) struct arena arena = {0};

    write_sample(&bytes);

    struct nv_reader in = nv_read(buffer_span(&bytes));
    struct nv_reader mount = nv_list(&in, "mount");
    const char **hosts = nv_texts(&in, "host", &arena);

    assert_string_equal(nv_text(&mount, "path"), "");
    assert_true(nv_flag(&mount, "is_read_only"));
    assert_true(span_equal(nv_bytes(&in, "key"), SPAN("k\0y")));
    assert_int_equal(nv_number(&in, "port", 443), 443);
    assert_int_equal(texts_count(hosts), 3);
    assert_string_equal(hosts[2], "c.example");
    assert_null(nv_optional_text(&in, "proxy"));
    assert_false(nv_has(&in, "path"));
    assert_int_equal(nv_number(&in, "por", 1), 0);
    assert_false(in.failed);
}

TEST(a_wrong_value_fails_the_reader)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    char key[4] = "full";

    write_sample(&bytes);

    const struct nv_reader good = nv_read(buffer_span(&bytes));
    struct nv_reader in[] = {good, good, good, good, good, good, good};
    struct nv_reader mount = nv_list(&in[6], "mount");

    assert_int_equal(nv_number(&in[0], "port", 442), 0);
    assert_int_equal(nv_number(&in[1], "host", UINT64_MAX), 0);
    assert_null(nv_optional_text(&in[2], "key"));
    assert_string_equal(nv_text(&in[3], "proxy"), "");
    nv_copy(&in[4], "key", key, sizeof key);
    assert_memory_equal(key, "\0\0\0\0", sizeof key);
    assert_int_equal(nv_list(&in[5], "key").list.len, 0);
    assert_string_equal(nv_text(&mount, "source"), "");
    for (size_t i = 0; i < COUNT_OF(in); i++)
        assert_true(in[i].failed);
}

TEST(a_list_that_is_cut_inside_a_field_is_refused_whole)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    size_t accepted = 0;

    write_sample(&bytes);
    for (size_t len = 1; len <= bytes.len; len++) {
        struct nv_reader in = nv_read(span_first(buffer_span(&bytes), len));

        accepted += !in.failed;
        assert_int_equal(nv_has(&in, "host"), !in.failed);
    }
    assert_int_equal(accepted, 6); /* one length for each field */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_found_by_name),
        cmocka_unit_test(a_wrong_value_fails_the_reader),
        cmocka_unit_test(a_list_that_is_cut_inside_a_field_is_refused_whole),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
