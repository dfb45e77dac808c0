#include "base/name.h"
#include "base/percent.h"
#include "base/queue.h"
#include "base/text.h"
#include "tests/unit/unit.h"

TEST(names_have_one_form)
{
    char name[NAME_SIZE];

    assert_ok(name_canonical(SPAN("API.Example.COM."), name));
    assert_string_equal(name, "api.example.com");
    assert_ok(name_canonical(SPAN("B\xc3\xbc"
                                  "cher.example"),
                             name));
    assert_string_equal(name, "xn--bcher-kva.example");
    assert_true(name_is_below("a.b.example.com", "example.com"));
    assert_false(name_is_below("badexample.com", "example.com"));
    assert_false(name_is_below("example.com", "example.com"));
}

TEST(what_is_no_name_is_refused)
{
    const struct span refused[] = {SPAN(""),           SPAN("."),     SPAN("a..b"),  SPAN("a\0.b"),
                                   SPAN("a b"),        SPAN("a\n.b"), SPAN("a/b.c"), SPAN("127.1"),
                                   SPAN("0x7f000001"), SPAN("\xff.b")};
    char name[NAME_SIZE];

    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_fails(name_canonical(refused[i], name));
}

TEST(text_stays_text)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    text_for_terminal(&out, SPAN("\x1b[2J\xc2\x9b\xc3\xbc"));
    text_for_shell(&out, SPAN("it's"));
    percent_decode(&out, SPAN("%41%zz%4"));
    assert_string_equal(buffer_text(&out), "\\x1b[2J\\xc2\\x9b\xc3\xbc'it'\\''s'A%zz%4");
}

/* TLS reads into one queue's room while it drains another. */
TEST(a_queues_room_is_its_own_until_it_is_committed)
{
    CLEANUP(queue_clear) struct queue reading = {0};
    CLEANUP(queue_clear) struct queue other = {0};
    size_t size;

    queue_add(&other, SPAN("old"));
    *queue_room(&reading, &size) = 'x';
    queue_clear(&other);
    queue_add(&other, SPAN("new"));
    queue_commit(&reading, 1);
    assert_span(queue_front(&reading), "x");
    assert_span(queue_front(&other), "new");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_have_one_form), cmocka_unit_test(what_is_no_name_is_refused),
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(a_queues_room_is_its_own_until_it_is_committed)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
