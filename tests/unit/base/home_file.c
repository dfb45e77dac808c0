/* Files for a sandbox's home folder. */
#include "base/home_file.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/paths.h"
#include "tests/unit/unit.h"

enum {
    WRITERS = 4,
    ROUNDS = 300,
};

static bool write_often(const char *home)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    struct error err;

    for (int i = 0; i < ROUNDS; i++)
        home_file_encode(&list, &(struct home_file){.path = "notes", .content = SPAN("whole")});
    return !result_failed(home_files_write(buffer_span(&list), home, &err));
}

TEST(sandboxes_that_start_at_once_can_fill_one_home)
{
    char home[] = "/tmp/keyweir-home-XXXXXX";
    struct error err;
    struct path notes;
    int failures = 0;

    assert_non_null(mkdtemp(home));
    for (int i = 0; i < WRITERS; i++)
        if (fork() == 0)
            _exit(!write_often(home));
    for (int status; wait(&status) > 0;)
        failures += status != 0;
    assert_ok(path_format(&notes, &err, "%s/notes", home));
    assert_int_equal(unlink(notes.text), 0);
    assert_int_equal(rmdir(home), 0);
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sandboxes_that_start_at_once_can_fill_one_home)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
