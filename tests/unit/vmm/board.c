/* What the VMM logs when a guest or one of its CPUs stops. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "tests/unit/unit.h"
#include "vm-launcher/vmm/x86/cpu.h"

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

TEST(a_stopped_cpu_says_why)
{
    struct kvm_run run = {.exit_reason = KVM_EXIT_FAIL_ENTRY,
                          .fail_entry = {.hardware_entry_failure_reason = 0x80000021}};
    char text[CPU_EXIT_TEXT_SIZE];

    cpu_explain_exit(&run, 0, text);
    assert_non_null(strstr(text, "hardware's reason 0x80000021"));
    cpu_explain_exit(&run, EFAULT, text);
    assert_non_null(strstr(text, "Bad address (exit reason 9)"));
    run = (struct kvm_run){.exit_reason = KVM_EXIT_INTERNAL_ERROR,
                           .internal = {.suberror = 3, .ndata = 1, .data = {0xb0e, 7}}};
    cpu_explain_exit(&run, 0, text);
    assert_non_null(strstr(text, "internal error 3, with 0xb0e 0\n"));
    run.exit_reason = KVM_EXIT_DEBUG;
    cpu_explain_exit(&run, 0, text);
    assert_non_null(strstr(text, "exit reason 4"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_first_reason_to_stop_is_logged),
                                       cmocka_unit_test(a_stopped_cpu_says_why)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
