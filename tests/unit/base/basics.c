/* Host names, escaping, queues, address prefixes and numbers as text. */
#include "base/address.h"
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

TEST(bytes_keep_their_order_through_moves_of_any_size)
{
    CLEANUP(queue_clear) struct queue from = {0};
    CLEANUP(queue_clear) struct queue to = {0};
    static char bytes[3 * QUEUE_CHUNK_SIZE];
    size_t added = 0;
    size_t taken = 0;
    uint32_t seed = 5;

    for (int round = 0; round < 2000; round++) {
        size_t len = next_random(&seed) % (sizeof bytes >> next_random(&seed) % 8);

        if (round % 3 == 0) {
            for (size_t i = 0; i < len; i++)
                bytes[i] = (char)(added++ % 251);
            queue_add(&from, span_bytes(bytes, len));
        } else if (round % 3 == 1) {
            queue_move_some(&from, &to, len);
        } else {
            len = queue_take(&to, bytes, len);
            for (size_t i = 0; i < len; i++)
                assert_int_equal(bytes[i], (char)(taken++ % 251));
        }
        assert_int_equal(from.len + to.len, added - taken);
    }
    assert_true(taken > added / 2);
}

TEST(a_prefix_ends_at_its_last_bit)
{
    for (unsigned bit = 0; bit < 128; bit++) {
        struct address address = {0};

        address.bytes[bit / 8] = (uint8_t)(0x80 >> bit % 8);
        assert_true(prefix_contains((struct prefix){.bits = (uint8_t)bit}, address));
        assert_false(prefix_contains((struct prefix){.bits = (uint8_t)(bit + 1)}, address));
        assert_true(prefix_contains((struct prefix){.address = address, .bits = 128}, address));
    }
}

TEST(numbers_and_addresses_have_all_their_digits)
{
    assert_string_equal(number_text(0).text, "0");
    assert_string_equal(number_text(10).text, "10");
    assert_string_equal(number_text(UINT64_MAX).text, "18446744073709551615");
    assert_string_equal(address_text(address_from_ipv4("\xff\x00\x0a\x64")).text, "255.0.10.100");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_have_one_form),
        cmocka_unit_test(what_is_no_name_is_refused),
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(a_queues_room_is_its_own_until_it_is_committed),
        cmocka_unit_test(bytes_keep_their_order_through_moves_of_any_size),
        cmocka_unit_test(a_prefix_ends_at_its_last_bit),
        cmocka_unit_test(numbers_and_addresses_have_all_their_digits)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
