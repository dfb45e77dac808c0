/* Streams that only a hostile guest would send. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "tests/unit/unit.h"
#include "vm-launcher/copy/copy.h"
#include "vm-launcher/store/staging.h"

enum {
    BYTES_MAX = 64 << 10,
    BLOCK_SIZE = 4096,
    PIECE_COUNT = 100,
};

static void add_entry(struct buffer *stream, uint32_t mode, const char *name)
{
    const struct copy_entry entry = {.mode = mode, .name_len = (uint32_t)strlen(name)};

    buffer_add(stream, span_bytes(&entry, sizeof entry));
    buffer_add(stream, span_of(name));
}

static void add_piece(struct buffer *stream, const char *text)
{
    buffer_add(stream, span_bytes(&(uint32_t){(uint32_t)strlen(text)}, sizeof(uint32_t)));
    buffer_add(stream, span_of(text));
}

static void add_hole(struct buffer *stream, uint64_t size)
{
    buffer_add(stream, span_bytes(&(uint32_t){COPY_HOLE}, sizeof(uint32_t)));
    buffer_add(stream, span_bytes(&size, sizeof size));
}

static struct result unpack(const struct buffer *stream, const char *folder, const char *name,
                            struct error *err)
{
    FILE *in = fmemopen(stream->data, stream->len, "r");
    struct result result =
        copy_unpack_trusted(in, folder, name, &(struct copy){.bytes_max = BYTES_MAX}, err);

    fclose(in);
    return result;
}

static struct result unpack_sparse_file(const char *data, uint64_t hole_size, struct error *err)
{
    CLEANUP(buffer_free) struct buffer stream = {0};
    char folder[] = "/tmp/keyweir-copy-XXXXXX";

    add_entry(&stream, S_IFREG | 0644, "");
    for (int i = 0; i < PIECE_COUNT; i++) {
        if (*data)
            add_piece(&stream, data);
        add_hole(&stream, hole_size);
    }
    add_piece(&stream, "");
    assert_non_null(mkdtemp(folder));

    struct result result = unpack(&stream, folder, "file", err);

    assert_true(remove_tree(folder));
    return result;
}

TEST(a_byte_between_holes_counts_as_the_block_that_it_takes)
{
    struct error err;

    assert_ok(unpack_sparse_file("", BLOCK_SIZE, &err));
    assert_fails(unpack_sparse_file("x", BLOCK_SIZE - 1, &err));
    assert_mentions(err.text, "more than the guest can hold");
    assert_fails(unpack_sparse_file("x", 3 * BLOCK_SIZE - 1, &err));
}

TEST(a_device_within_the_destination_is_not_written_to)
{
    CLEANUP(buffer_free) struct buffer stream = {0};
    AUTO_CLOSE int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
    struct error err;

    assert_int_equal(unlockpt(terminal), 0);
    add_entry(&stream, S_IFDIR | 0755, "");
    add_entry(&stream, S_IFREG | 0644, strrchr(ptsname(terminal), '/') + 1);
    add_piece(&stream, "x");
    add_piece(&stream, "");
    add_entry(&stream, 0, "");
    assert_fails(unpack(&stream, "/dev", "pts", &err));
    assert_mentions(err.text, "is in the way");
    assert_int_equal(read(terminal, &(char){0}, 1), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_byte_between_holes_counts_as_the_block_that_it_takes),
        cmocka_unit_test(a_device_within_the_destination_is_not_written_to)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
