#include <sys/mman.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "tests/unit/unit.h"
#include "vm-launcher/vmm/board.h"

TEST(only_the_first_reason_to_stop_is_logged)
{
    AUTO_CLOSE int log = memfd_create("log", 0);
    AUTO_CLOSE int our_stderr = dup(STDERR_FILENO);
    static struct board board;
    char text[64] = "";
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    board.channel = ends[0];
    dup2(log, STDERR_FILENO);
    board_stop(&board, "the cause\n");
    board_stop(&board, "its effect\n");
    dup2(our_stderr, STDERR_FILENO);

    assert_true(pread(log, text, sizeof text - 1, 0) > 0);
    assert_string_equal(text, "the cause\n");
    assert_int_equal(read(ends[1], text, 1), 0);
    close(ends[0]);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_first_reason_to_stop_is_logged)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
